//go:build e2e

package e2e

import (
	"slices"
	"strconv"
	"testing"

	"fastiov/lab/node"
)

const resetProbe = "p:reset pcie_flr"

func TestVFsAreResetAfterEachUseAndAStartWaitsForNoReset(t *testing.T) {
	freshNode(t, usual)
	const eachVF = "cd /sys/bus/pci/drivers/vfio-pci; "
	// One that closes alone is reset as it does, so none is left to be reset.
	sh(t, eachVF+"for vf in *:*; do labtool open $vf; done")
	// Of those that close together, most find their bridge locked.
	events := trace(t, func() {
		sh(t, eachVF+"labtool open *:*")
		eventually(t, strconv.Itoa(vfsOfOnePF), "grep -c ' reset:' /sys/kernel/tracing/trace || true")
	}, resetProbe, "p:background vfio_pci_idle_reset")
	if !slices.Contains(events, "background") {
		t.Errorf("none was reset in the background: %v", events)
	}
	expectEqual(t, "resets in a burst", len(trace(t, func() { startPods(t, vfsOfOnePF, 64, node.PingPeer) }, resetProbe)), 0)
}

func TestWithoutIdleResetsAStartResetsItsVFOnce(t *testing.T) {
	freshNode(t, node.Settings{ResetAtOpen: true})
	expectEqual(t, "resets", len(trace(t, func() { startPods(t, 1, 64, node.PingPeer) }, resetProbe)), 1)
}

func TestAVFThatCannotBeResetAfterItsUseReachesNoOtherPod(t *testing.T) {
	freshNode(t, usual)
	pods := startPods(t, vfsOfOnePF, 64, "echo ready")
	broken := vfOf(t, listVFs(t), pods[0]).Address
	sh(t, "echo >/sys/bus/pci/devices/%s/reset_method; crictl --timeout 5m rmp --force %s", broken, pods[0].SandboxID)
	defer sh(t, "echo default >/sys/bus/pci/devices/%s/reset_method; fastiovctl vfs release %[1]s", broken)

	expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, broken+": the device was not reset")
	eventually(t, "quarantined", "fastiovctl vfs | grep -F %s", broken)
	expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, "no free VF")
}

func TestAPodCannotHaveItsVFQuarantinedByQuotingAFailedReset(t *testing.T) {
	freshNode(t, usual)
	var quote string
	for _, vf := range listVFs(t) {
		quote += vf.Address + ": the device was not reset "
	}
	_, script := runPodScript(t, object{"linux": object{"sysctls": object{"net.ipv4.ip_local_port_range": quote}}})
	expectText(t, refusal(t, "%s", script), quote)
	expectEqual(t, "quarantined VFs", number(t, "fastiovctl vfs | grep -c quarantined || true"), 0)
}
