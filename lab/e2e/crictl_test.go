//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"fastiov/lab/node"
)

// object is JSON, as a user would write it for crictl.
type object = map[string]any

// crictlPod is a sandbox that crictl has made.
type crictlPod struct{ id, configFile string }

// writeJSON returns the file's name, and the script that writes it.
func writeJSON(t *testing.T, defaults, settings object) (file, script string) {
	maps.Copy(defaults, settings)
	text, err := json.Marshal(defaults)
	must(t, err)
	file = "/tmp/" + rand.Text() + ".json"
	return file, fmt.Sprintf("echo %s >%s", node.Quote(string(text)), file)
}

func runPodScript(t *testing.T, settings object) (configFile, script string) {
	uid := rand.Text()
	configFile, write := writeJSON(t, object{
		"metadata": object{"name": "crictl", "namespace": "fastiov-lab", "uid": uid}, "log_directory": "/tmp/" + uid,
	}, settings)
	return configFile, fmt.Sprintf("%s; crictl runp --runtime fastiov %s", write, configFile)
}

func runPod(t *testing.T, settings object) crictlPod {
	t.Helper()
	configFile, script := runPodScript(t, settings)
	return crictlPod{sh(t, "%s", script), configFile}
}

// createScript creates a container, and prints its id.
func (p crictlPod) createScript(t *testing.T, settings object) string {
	name := rand.Text()
	file, write := writeJSON(t, object{
		"metadata": object{"name": name}, "image": object{"image": "localhost/busybox:latest"}, "log_path": name + ".log",
	}, settings)
	return fmt.Sprintf("%s; crictl create --no-pull %s %s %s", write, p.id, file, p.configFile)
}

// runScript starts it too.
func (p crictlPod) runScript(t *testing.T, settings object) string {
	return "crictl start $(" + p.createScript(t, settings) + ")"
}

// mountsOf counts the mounts of the pod's shim that have a name in their source or target.
func (p crictlPod) mountsOf(t *testing.T, name string) int {
	t.Helper()
	return number(t, "grep -cF %s /proc/%d/mountinfo || true", name, guestOf(t, p.id).ShimPID)
}

// run starts a container that runs a shell script, and returns its id.
func (p crictlPod) run(t *testing.T, script string, settings ...object) string {
	t.Helper()
	all := object{"command": []string{"sh", "-c", script}}
	for _, more := range settings {
		maps.Copy(all, more)
	}
	return sh(t, "%s", p.runScript(t, all))
}

// exitOf waits for a container's end, and returns its exit code and the reason.
func exitOf(t *testing.T, container string) string {
	t.Helper()
	const template = "{{.status.state}} {{.status.exitCode}} {{.status.reason}}"
	const exited = "CONTAINER_EXITED "
	return eventually(t, exited, "crictl inspect -o go-template --template '%s' %s", template, container)[len(exited):]
}

// outputOf returns the log of a container that must end well.
func outputOf(t *testing.T, container string) string {
	t.Helper()
	exit, log := exitOf(t, container), sh(t, "crictl logs %s 2>&1", container)
	if exit != "0 Completed" {
		t.Fatalf("the container ended with %s: %s", exit, log)
	}
	return log
}

func execIn(t *testing.T, container, script string) string {
	t.Helper()
	return sh(t, "crictl exec %s sh -c %s", container, node.Quote(script))
}
