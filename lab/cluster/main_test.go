//go:build cluster

// Package cluster tests two lab nodes under a real control plane, which runs natively in the lab's network. `make kubernetes` runs it.
package cluster

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fastiov/lab/internal/pair"
	"fastiov/lab/node"
)

var (
	programs = flag.String("programs", "", "the folder with Kubernetes's programs")
	source   = flag.String("source", "", "the folder with the next release, and kubelet's extension")
)

type member struct {
	pair.Member
	name string
	// subnet begins the addresses of its pods on the cluster's network.
	subnet string
}

type cluster struct {
	nodes [2]member
	// folder has the control plane's files.
	folder    string
	authority []byte
}

// onPeer returns a script in the lab's network, where kubectl is an administrator's.
func (c *cluster) onPeer(ctx context.Context, script string) *exec.Cmd {
	const preamble = "set -e -o pipefail; export PATH=$PATH:%s KUBECONFIG=%s KUBECACHEDIR=%s\n%s"
	command := c.nodes[0].Lab.PeerCommand(ctx, "bash", "-c", fmt.Sprintf(preamble, node.Quote(*programs), c.file("kubeconfig"), c.file("cache"), script))
	command.WaitDelay = time.Second
	return command
}

func (c *cluster) file(name string) string { return filepath.Join(c.folder, name) }

func (c *cluster) sh(t *testing.T, format string, values ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, values...)
	output, err := c.onPeer(pair.Bounded(t), script).CombinedOutput()
	if err != nil {
		t.Fatalf("%.300s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// await repeats a script, which may fail, until its output has the text.
func (c *cluster) await(t *testing.T, text, format string, values ...any) string {
	t.Helper()
	script := fmt.Sprintf(format, values...)
	for deadline := time.Now().Add(pair.Patience); ; time.Sleep(2 * time.Second) {
		output, _ := c.onPeer(pair.Bounded(t), script).CombinedOutput()
		if strings.Contains(string(output), text) {
			return strings.TrimSpace(string(output))
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %q from %s:\n%s\n%s", text, script, output, c.sh(t, "kubectl get pods -A -o wide; kubectl events -A --types Warning | tail -n 20"))
		}
	}
}

func (c *cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	c.sh(t, "echo %s | kubectl apply -f -", node.Quote(manifest))
}

// field is a script that prints a JSONPath of an object, in brackets.
func field(object, path string) string {
	return fmt.Sprintf("kubectl get %s -o jsonpath=%s", object, node.Quote("[{"+path+"}]"))
}

func TestACluster(t *testing.T) {
	c := startCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"nodes join and label themselves", c.testJoined},
		{"a Deployment talks through its VFs and to Services", c.testDeployment},
		{"its pods are warm if kubelet chooses their VFs", c.testWarm},
		{"network functions drive their devices", c.testDPDK},
		{"a pod's parts work", c.testParts},
		{"resources follow their VFs and outlast restarts", c.testResources},
		{"manifests for Kata and the SR-IOV stack work", c.testDropIn},
		{"a container with no limit has room, and a VF with no guest is reported", c.testLooseManifests},
		{"Guaranteed pods fill the pool and no more", c.testFill},
		{"nodes update one at a time", c.testUpdate},
		{"a dedicated pod gets a core that kubelet leaves alone", c.testDedicated},
		{"a host that runs short of memory says so", c.testPressure},
	} {
		t.Run(step.name, step.run)
	}
}
