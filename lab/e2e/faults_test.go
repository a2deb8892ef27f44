//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"fastiov/lab/node"
)

func TestAGuestsPanicReachesTheStatusAndTheJournalEscapedAndBounded(t *testing.T) {
	freshNode(t, usual)
	bystander := startPods(t, 1, 64, "echo ready")[0]
	pod := runPod(t, privileged)
	container := pod.run(t, "exec sleep inf", privileged, withGuestModules)
	refusal(t, "crictl exec %s insmod /modules/crash.ko", container)
	expectText(t, exitOf(t, container), " Error")

	status := eventually(t, "stopped: ", "crictl inspectp -o go-template --template '{{.info.processStatus}}' %s", pod.id)
	journal := eventually(t, "the pod has failed", "journalctl --unit containerd --output cat --all --grep %s || true", pod.id)
	for _, report := range []string{status, journal} {
		expectText(t, report, "the guest stopped", "Kernel panic", "on purpose", `\x1b[2J`)
		if strings.Contains(report, "\x1b") {
			t.Errorf("the guest's words came as they were: %q", report)
		}
	}
	if len(status) > 4096 || strings.Contains(status, "\n") {
		t.Errorf("the status is no short line: %q", status)
	}
	expectText(t, execIn(t, bystander.ContainerID, node.PingPeer), "bytes from")
}
