//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
)

// oneAtATime has each guest boot, which leaves the time to stop the first. Its turn does not lapse.
const oneAtATime = "[memory]\nhuge_pages = '1GiB'\n[timeouts]\nstart = '1h'\ncall = '5m'\n" +
	"[guest]\ndefault_memory = '64MiB'\n[fast_path]\nguest_templates = false\n[admission]\nconcurrent_starts = 1"

// request is a crictl that is asking for a sandbox.
type request struct{ pid, output string }

func requestPod(t *testing.T) request {
	configFile, script := runPodScript(t, nil)
	script = strings.Replace(script, "; crictl", "; exec crictl", 1)
	return request{sh(t, "{ %s; } &>%s.out & echo $!", script, configFile), configFile + ".out"}
}

func (r request) sandbox(t *testing.T) burst.Sample {
	eventually(t, "gone", "[ -d /proc/%s ] || echo gone", r.pid)
	id := sh(t, "cat %s", r.output)
	if len(id) != 64 {
		t.Fatalf("crictl said: %s", id)
	}
	eventually(t, `"network"`, "fastiovctl timeline --json %s", id)
	return burst.Sample{SandboxID: id}
}

func awaitQueued(t *testing.T, count int) {
	t.Helper()
	eventually(t, fmt.Sprintf("; %d queued", count), "fastiovctl status")
}

// queueBehindStuckPod returns the stuck pod's request and then the others', and what sets it going again.
func queueBehindStuckPod(t *testing.T, others int) (requests []request, resume func()) {
	freshNode(t, usual)
	rewriteConfig(t, oneAtATime)
	requests = []request{requestPod(t)}
	vmm := sh(t, "until vmm=$(pidof qemu); do sleep 0.05; done; kill -STOP $vmm; echo $vmm")
	for range others {
		requests = append(requests, requestPod(t))
		awaitQueued(t, len(requests)-1)
	}
	return requests, func() { sh(t, "kill -CONT %s", vmm) }
}

func TestQueuedPodsStartInOrderAndOneThatIsCancelledLeavesTheQueue(t *testing.T) {
	requests, resume := queueBehindStuckPod(t, 3)
	sh(t, "kill %s", requests[2].pid)
	awaitQueued(t, 2)
	expectEqual(t, "VFs taken while the others wait", number(t, "fastiovctl vfs | grep -cw free"), vfsOfOnePF-1)
	resume()
	var moments []int64
	for _, r := range []request{requests[0], requests[1], requests[3]} {
		at := stagesOf(t, r.sandbox(t))
		moments = append(moments, at["cni"].Start, at["network"].End)
	}
	expectOrder(t, "each begins after the one before has its network", moments...)
	eventually(t, "0 under way", "fastiovctl status")
}

func TestQueuedPodsOutlastTheDaemon(t *testing.T) {
	requests, resume := queueBehindStuckPod(t, 3)
	// The next daemon knows of no turn, so each time it lets one more go.
	sh(t, "systemctl restart fastiov-node")
	awaitQueued(t, 2)
	// A kill would fail a call that is under way, so it waits until that pod has made its last.
	sh(t, `until [ $(fastiovctl pods --json | grep -c '"vmm_pid": *[1-9]') = 2 ]; do sleep 0.1; done
		systemctl kill --signal KILL fastiov-node`)
	resume()
	for _, r := range requests {
		r.sandbox(t)
	}
}
