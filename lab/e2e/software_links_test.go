//go:build e2e

package e2e

import (
	"testing"

	"fastiov/lab/node"
)

func TestAPodOnAVLANsMACVTapHasItsOwnMACAndBothFamilies(t *testing.T) {
	const mac = "02:00:00:00:00:4f"
	softwareNode(t)
	joinVLAN(t, "tagged", 79)
	peer(t, "ip", "address", "add", "192.0.2.1/24", "dev", "tagged")
	peer(t, "ip", "address", "add", "2001:db8:79::1/64", "dev", "tagged", "nodad")
	sh(t, "ip link add tagged up link %s type vlan id 79", pfPorts(t)[0])
	t.Cleanup(func() { sh(t, "ip link delete tagged") })
	// The bound on what it receives shares a hook with the filter of ARP.
	applyConfig(t, "[[software_network]]\nname = 'soft'\nkind = 'macvtap'\nlink = 'tagged'\nspare = 1\nmax_rx_rate = 10")
	awaitNetwork(t, 1)
	useNetwork(t, object{"software_network": "soft", "mac": mac, "ipam": node.StaticAddresses("192.0.2.7/24", "2001:db8:79::7/64")})
	startPods(t, 1, 64, "ping -c 1 -W 120 192.0.2.1 >/dev/null && ping -c 1 -W 120 2001:db8:79::1 >/dev/null && echo reached")
	for _, address := range []string{"192.0.2.7", "2001:db8:79::7"} {
		expectText(t, peer(t, "ip", "neighbour", "show", address), "tagged lladdr "+mac)
	}
}

func TestAStartThatIsStruckLeavesNoPooledDeviceBehind(t *testing.T) {
	softwareNode(t)
	applyLinkNetwork(t, "ipvtap", 1, "")
	useNetwork(t, object{"software_network": "soft"})
	for _, fault := range []string{"cni caller", "cni daemon", "taps shim", "vmm qemu", "network daemon"} {
		t.Run(fault, func(t *testing.T) {
			spare := sh(t, softwareLinks)
			t.Log(sh(t, "labtool fault %s", fault))
			eventually(t, "one new device", `set -- $(%s); [ $# != 1 ] || [ $1 = %s ] || echo one new device`, softwareLinks, spare)
			expectEqual(t, "leases", len(awaitNetwork(t, 1).Leased), 0)
		})
	}
}
