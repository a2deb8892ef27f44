//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// pfView returns what the PF says of all its VFs.
func pfView(t *testing.T) string {
	return sh(t, "ip link show $(ls /sys/bus/pci/devices/%s/physfn/net) | grep ' vf '", listVFs(t)[0].Address)
}

func TestAMACAndAVLANReachThePFAndGoWithThePod(t *testing.T) {
	freshNode(t, usual)
	before := pfView(t)
	useNetwork(t, object{"mac": "02:00:00:c0:ff:ee", "vlan": 77, "vlanQoS": 5, "mtu": 1400})
	sample := startPods(t, 1, 64, "echo $(cd /sys/class/net/eth0; cat address mtu)")[0]
	expectEqual(t, "in the guest", sample.Line, "02:00:00:c0:ff:ee 1400")
	expectText(t, pfView(t), "02:00:00:c0:ff:ee", "vlan 77, qos 5")
	expectText(t, execIn(t, sample.ContainerID, "ping -c 1 -W 3 198.18.0.1 || true"), "0 packets received")
	expectText(t, sh(t, "ip -n $(ls /run/netns) -details address show eth0"), "dummy", "02:00:00:c0:ff:ee", sample.IP+"/16")

	must(t, host.RemovePods(bounded(t)))
	expectEqual(t, "the PF's settings afterwards", pfView(t), before)
}

func TestAVFIsCheckedForSpoofingAndNotTrustedUnlessItsNetworkSaysSo(t *testing.T) {
	freshNode(t, usual)
	guarded := func() int { return strings.Count(pfView(t), "spoof checking on, link-state auto, trust off") }
	startPods(t, 1, 64, "echo ready")
	expectEqual(t, "guarded VFs, of which one is in use", guarded(), vfsOfOnePF)

	useNetwork(t, object{"spoofchk": "off", "trust": "on"})
	startPods(t, 1, 64, "echo ready")
	expectText(t, pfView(t), "spoof checking off, link-state auto, trust on")
	must(t, host.RemovePods(bounded(t)))
	expectEqual(t, "guarded VFs afterwards", guarded(), vfsOfOnePF)
}

func TestThePFRefusesNothingDuringAStartAndRefusesAnotherMACLater(t *testing.T) {
	freshNode(t, usual)
	refusals := func() int { return number(t, "dmesg | grep -c 'VF [0-9]* .*administratively' || true") }
	before := refusals()
	pod := runPod(t, nil)
	container := pod.run(t, "exec sleep inf", object{"linux": object{"security_context": object{
		"capabilities": object{"add_capabilities": []string{"NET_ADMIN"}},
	}}})
	execIn(t, container, node.PingPeer)
	expectEqual(t, "refusals during the start", refusals()-before, 0)

	expectText(t, execIn(t, container, "ip link set eth0 address 02:00:00:00:00:01 2>&1 || true"), "Cannot assign requested address")
	expectEqual(t, "refusals after the pod asked for another MAC", refusals()-before, 1)
}

func TestAPeerReachesTheNewOwnerOfAnAddressAtOnce(t *testing.T) {
	freshNode(t, usual)
	useNetwork(t, object{"ipam": object{"type": "static", "addresses": []object{{"address": "198.18.7.7/16"}, {"address": "2001:db8::7/64"}}}})
	peer(t, "ip", "address", "add", "2001:db8::1/64", "dev", "peer", "nodad")
	defer peer(t, "ip", "address", "delete", "2001:db8::1/64", "dev", "peer")
	startPods(t, 1, 64, "ping -c 1 -W 120 2001:db8::1 >/dev/null && "+node.PingPeer)
	// Or the peer would soon ask for the address itself.
	peer(t, "ip", "neighbour", "replace", "2001:db8::7", "dev", "peer", "lladdr", "02:00:00:00:00:07", "nud", "stale")
	must(t, host.RemovePods(bounded(t)))

	silent := startPods(t, 1, 64, "ip -o address show eth0 scope global | grep inet6")[0]
	mac := vfOf(t, listVFs(t), silent).MAC
	expectText(t, peer(t, "ip", "neighbour", "show", "198.18.7.7"), mac)
	peer(t, "timeout", "60", "sh", "-c", "until ip neighbour show 2001:db8::7 | grep -F "+mac+"; do sleep 0.2; done")
	expectText(t, silent.Line, "2001:db8::7/64")
}

func TestAPodWithNoDeviceTakesNoVF(t *testing.T) {
	freshNode(t, usual)
	useNetwork(t, object{"device": "none"})
	sample := startPods(t, 1, 64, "echo $(ls /sys/class/net)")[0]
	expectEqual(t, "interfaces", sample.Line, "lo")
	expectEqual(t, "VFs", len(guestOf(t, sample.SandboxID).Devices), 0)
}

func TestAWrongNetworkIsRefusedWithItsFileKeyAndValues(t *testing.T) {
	freshNode(t, usual)
	useNetwork(t, object{"vlan": 5000})
	expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, node.NetworkFile, "vlan", "4094")
}

func TestThePluginAddsChecksAndDeletes(t *testing.T) {
	freshNode(t, usual)
	sh(t, "ip netns add by-hand")
	defer sh(t, "ip netns delete by-hand")
	call := func(command, previous string) string {
		config := `{"cniVersion": "1.1.0", "name": "by-hand", "type": "fastiov", "vlan": 5, ` + previous +
			`"ipam": {"type": "static", "addresses": [{"address": "198.18.8.8/16"}]}}`
		return fmt.Sprintf("echo %s | CNI_COMMAND=%s CNI_CONTAINERID=by-hand CNI_NETNS=/run/netns/by-hand CNI_IFNAME=eth0 "+
			"CNI_PATH=/usr/lib/cni /usr/lib/cni/fastiov", node.Quote(config), command)
	}
	previous := `"prevResult": ` + sh(t, "%s", call("ADD", "")) + ", "
	expectText(t, sh(t, "fastiovctl vfs"), "leased", "by-hand")
	sh(t, "%s", call("CHECK", previous))

	sh(t, "pf=$(ls /sys/bus/pci/devices/%s/physfn/net); ip link set $pf vf $(ip link show $pf | sed -n 's/.* vf \\([0-9]*\\) .*vlan 5,.*/\\1/p') vlan 6",
		listVFs(t)[0].Address)
	expectText(t, refusal(t, "%s", call("CHECK", previous)), "changed on its PF", "VLAN:6")

	sh(t, "%s; %[1]s", call("DEL", previous))
	expectEqual(t, "links", sh(t, "ip -n by-hand -brief link | cut -d' ' -f1"), "lo")
}

// startUnplugged pulls the cable after a pod's lease, and before its guest has a driver. The pod's sample goes to /tmp/late.json.
func startUnplugged(t *testing.T) {
	t.Helper()
	sh(t, `echo '{"pods": 1, "memory_mib": 64, "script": "echo ran"}' | labtool burst &>/tmp/late.json &
		until vmm=$(pidof qemu); do sleep 0.05; done; kill -STOP $vmm`)
	must(t, lab.SetLink(bounded(t), 0, false))
	t.Cleanup(func() { must(t, lab.SetLink(bounded(t), 0, true)) })
	sh(t, "kill -CONT $(pidof qemu)")
}

func TestAPodWhoseVFNeverGetsACarrierFailsAndTheErrorSaysWhy(t *testing.T) {
	freshNode(t, usual)
	// This must be enough for the rest of the start.
	rewriteConfig(t, "[memory]\nhuge_pages = '1GiB'\n[timeouts]\nstart = '45s'\ncall = '5m'")
	startUnplugged(t)
	expectText(t, eventually(t, `"error"`, "cat /tmp/late.json"), "stage network", "no carrier")
}

// defineInterrupts gives a pod's script the function interrupts, which counts those of its VF's receive queue.
const defineInterrupts = "interrupts() { set -- $(grep eth0-rx /proc/interrupts); echo $2; }\n"

func TestAVFThatReceivesNothingDoesNotInterruptItsGuest(t *testing.T) {
	freshNode(t, usual)
	// Nothing else is on this VLAN.
	useNetwork(t, object{"vlan": 77})
	// The driver's watchdog runs every two seconds.
	line := startPods(t, 1, 64, defineInterrupts+"sleep 3; echo $(interrupts; sleep 5; interrupts)")[0].Line
	if before, after, found := strings.Cut(line, " "); !found || before != after {
		t.Errorf("the receive interrupts, counted five seconds apart, are %q", line)
	}
}

func TestTheWatchdogDoesNotInterruptForAPacketThatHasBeenReceived(t *testing.T) {
	freshNode(t, usual)
	// Each pause has a run of the watchdog. One in which a stray packet arrives says nothing, and is repeated.
	line := startPods(t, 1, 64, defineInterrupts+`packets() { cat /sys/class/net/eth0/statistics/rx_packets; }
		spare=
		until [ $(echo $spare | wc -w) = 3 ]; do
			ping -c 1 -W 120 198.18.0.1 >/dev/null || break
			received=$(packets); sleep 0.2
			before=$(interrupts); sleep 2.5; after=$(interrupts)
			[ $(packets) != $received ] || spare="$spare $((after - before))"
		done
		echo $spare`)[0].Line
	expectEqual(t, "interrupts in the pauses after three packets", line, "0 0 0")
}
