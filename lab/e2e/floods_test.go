//go:build e2e

package e2e

import (
	"testing"

	"fastiov/lab/node"
)

func TestAContainerThatFillsTheStatePartitionLeavesTheNodeManageable(t *testing.T) {
	const logs = "/var/log/pods/flood"
	// Free blocks include the reserve, and available ones don't.
	const freeMiB, reservedMiB = "echo $(($(stat -f -c '%%f * %%S' /) >> 20))", "echo $(($(stat -f -c '(%%f - %%a) * %%S' /) >> 20))"
	for name, flood := range map[string]string{
		"with its layer": "cat /dev/zero >/flood",
		"with its log":   "yes $(seq 1000) | head -c 64m",
	} {
		t.Run(name, func(t *testing.T) {
			freshNode(t, usual)
			bystander, pod := startPods(t, 1, 64, "echo ready")[0], runPod(t, object{"log_directory": logs})
			reserve := number(t, reservedMiB)
			// An emulated guest would take an hour over the whole disk.
			sh(t, "fallocate -l $(($(stat -f -c '%%a * %%S' /) - (48 << 20))) /var/tmp/filler")
			defer sh(t, "rm -rf /var/tmp/filler %s", logs)
			exitOf(t, pod.run(t, flood))

			if free := number(t, freeMiB); free < max(reserve-4, 120) {
				t.Errorf("the flood left the node %d MiB of its reserve of %d", free, reserve)
			}
			expectText(t, refusal(t, "fastiovctl check"), "the state partition is full")
			expectText(t, execIn(t, bystander.ContainerID, node.PingPeer), "bytes from")
			sh(t, "systemctl restart fastiov-node containerd; crictl rmp --force %s; rm -r %s", pod.id, logs)
			eventually(t, "the state partition has room", "fastiovctl check || true")
			startPods(t, 1, 64, node.PingPeer)
		})
	}
}
