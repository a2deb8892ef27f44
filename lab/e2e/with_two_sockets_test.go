//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// This replaces the lab's node. Tests run in the order of their files' names, so it comes last.
func TestAnUnconfiguredNodeWithTwoSocketsAndTwoPFs(t *testing.T) {
	must(t, lab.Down(bounded(t)))
	must(t, lab.Up(bounded(t), machine.Options{PFs: 2, NUMANodes: 2, SMT: true, MemoryBytes: 2 << 30}))
	current = node.Settings{}

	t.Run("has a pool for each PF, bound to vfio-pci", func(t *testing.T) {
		expectEqual(t, "VFs", len(listVFs(t)), 2*vfsOfOnePF)
		expectEqual(t, "bound", number(t, "ls /sys/bus/pci/drivers/vfio-pci | grep -c :"), 2*vfsOfOnePF)
	})

	t.Run("gives a pod a VF and memory from the same socket", func(t *testing.T) {
		samples := startPods(t, 4, 64, node.PingPeer)
		vfs, sockets := listVFs(t), map[int]bool{}
		for _, sample := range samples {
			socket := number(t, "cat /sys/bus/pci/devices/%s/numa_node", vfOf(t, vfs, sample).Address)
			pages := sh(t, "grep -F /memfd:guest /proc/%d/numa_maps | grep -oE 'N[0-9]+='", guestOf(t, sample.SandboxID).VMMPID)
			expectEqual(t, "where its huge pages are", pages, fmt.Sprintf("N%d=", socket))
			sockets[socket] = true
		}
		expectEqual(t, "sockets in use", len(sockets), 2)
	})

	t.Run("keeps its state over a reboot, and comes back with no pod's VF taken", func(t *testing.T) {
		const state = "cat /etc/machine-id /var/lib/kept; sshd -T | sed -n 's/^hostkey //p' | xargs sha256sum"
		before := sh(t, "echo kept >/var/lib/kept; %s", state)
		must(t, lab.Reboot(bounded(t)))
		expectEqual(t, "its state", sh(t, state), before)
		expectEqual(t, "free VFs", number(t, "fastiovctl vfs | grep -cw free"), 2*vfsOfOnePF)
		startPods(t, 1, 64, node.PingPeer)
		must(t, host.RemovePods(bounded(t)))
	})

	t.Run("keeps two pods off the threads of one core", testCoreScheduling)
	t.Run("is managed over a VLAN on a bond of its PFs", testBondAndVLAN)
	t.Run("takes node.toml from its boot disk and then from a URL", testDelivery)
}
