//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// softwareLinks lists the index of each link that the daemon has made, and their addresses.
const softwareLinks = "cd /sys/class/net; cat fiov*/ifindex 2>/dev/null | sort -n | xargs || true; ip -oneline address show label 'fiov*'"

var netAdmin = object{"linux": object{"security_context": object{"capabilities": object{"add_capabilities": []string{"NET_ADMIN"}}}}}

// softwareNode is freshNode for a test that applies software networks.
func softwareNode(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
}

func applyLinkNetwork(t *testing.T, kind string, spare int, more string) {
	t.Helper()
	applyConfig(t, "[[software_network]]\nname = 'soft'\nkind = %q\nlink = %q\nspare = %d\n%s", kind, pfPorts(t)[0], spare, more)
	awaitNetwork(t, spare)
}

func awaitNetwork(t *testing.T, spare int) node.Network {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience/8)
	defer cancel()
	network, err := host.AwaitNetwork(ctx, "soft", spare)
	must(t, err)
	return network
}

// echoesAtPeer counts the pings that the peer has got, whoever it takes them to be from.
func echoesAtPeer(t *testing.T) int {
	t.Helper()
	count, err := strconv.Atoi(strings.TrimSpace(peer(t, "busybox", "awk", `/^Icmp: In/ { for (i = 1; $i != "InEchos"; i++); getline; print $i }`, "/proc/net/snmp")))
	must(t, err)
	return count
}

func TestAPodOnAnIPVTapIsGuardedAndOutlivesTheDaemonAndItsDeviceDoesNotOutliveIt(t *testing.T) {
	softwareNode(t)
	shareAPF(t)
	applyLinkNetwork(t, "ipvtap", 2, "")
	useNetwork(t, object{"software_network": "soft"})
	spare := strings.Fields(sh(t, softwareLinks))
	first := startPods(t, 1, 64, node.PingPeer)[0]
	second := runPod(t, nil)
	container := second.run(t, "exec sleep inf", netAdmin)
	expectEqual(t, "the pods' VFs", len(guestOf(t, first.SandboxID).Devices), 0)
	for i, leased := range awaitNetwork(t, 2).Leased {
		expectEqual(t, "the index of a pod's device", sh(t, "cat /sys/class/net/%s/ifindex", leased.Link), spare[i])
	}
	expectText(t, execIn(t, container, "ping -c 1 -W 60 "+first.IP+"; readlink /sys/class/net/eth0/device/driver"), "1 packets received", "virtio_net")
	expectEqual(t, "the node's claim to a pod's address", sh(t, "ip route show table local %s", first.IP), "")

	t.Run("against spoofing", func(t *testing.T) {
		before := echoesAtPeer(t)
		execIn(t, container, node.PingPeer+"; ip address add 198.18.9.9/32 dev eth0; ping -c 1 -W 1 -I 198.18.9.9 198.18.0.1; "+node.PingPeer)
		expectEqual(t, "pings that arrived, of two honest ones and a forged one", echoesAtPeer(t)-before, 2)
	})
	t.Run("from ARP that is not about it", func(t *testing.T) {
		heard := func(arguments string) int {
			const count = "crictl exec %s cat /sys/class/net/eth0/statistics/rx_packets"
			before := number(t, count, container)
			peer(t, "sh", "-c", "for i in $(seq 40); do busybox arping -c 1 -w 1 -I peer "+arguments+" & done; wait")
			execIn(t, container, node.PingPeer)
			return number(t, count, container) - before
		}
		if questions, announcements := heard("198.18.9.8"), heard("-U "+node.Peer.String()); questions >= 20 || announcements < 20 {
			t.Errorf("of 40 each, it heard %d questions and %d announcements", questions, announcements)
		}
	})
	t.Run("by the firewall", func(t *testing.T) {
		const refused = `nft list chain inet fastiov from_pod | sed -nE 's/.*counter packets ([0-9]+).*/\1/p'`
		// With no reverse path filter, the kernel would drop an address of its own links before the firewall saw it.
		sh(t, "sysctl net.ipv4.conf.all.rp_filter=2")
		defer sh(t, "sysctl net.ipv4.conf.all.rp_filter=0")
		before := number(t, refused)
		// A frame for the link's own MAC goes to the node, and never meets the wire.
		execIn(t, container, "arp -s "+nodeOnPF+" $(cat /sys/class/net/eth0/address); nc -w 1 "+nodeOnPF+" 22 </dev/null || true")
		if number(t, refused) == before {
			t.Error("the firewall refused nothing")
		}
	})
	t.Run("through the death of the daemon and of its QEMU", func(t *testing.T) {
		sh(t, "systemctl kill --signal KILL fastiov-node; kill -KILL %d", guestOf(t, second.id).VMMPID)
		eventually(t, "SANDBOX_NOTREADY", "crictl inspectp %s", second.id)
		sh(t, "crictl stopp %s; crictl stopp %[1]s", second.id)
		expectText(t, execIn(t, first.ContainerID, node.PingPeer), "bytes from")
		must(t, host.RemovePods(bounded(t)))
		expectEqual(t, "leases", len(awaitNetwork(t, 2).Leased), 0)
		left := strings.Fields(sh(t, softwareLinks))
		if len(left) != 2 || left[0] == spare[0] || left[0] == spare[1] {
			t.Errorf("after the devices %v, there should be two new ones with no address: %v", spare, left)
		}
	})
}

func TestAPodFallsBackToAMACVTapWhenTheVFsHaveRunOut(t *testing.T) {
	softwareNode(t)
	applyLinkNetwork(t, "macvtap", 1, fmt.Sprintf("[[pool]]\npf = %q\nvfs = 1", pfPorts(t)[0]))
	useNetwork(t, object{"fallback": "soft"})
	drivers := map[string]string{}
	for _, pod := range startPods(t, 3, 64, node.PingPeer+" >/dev/null && basename $(readlink /sys/class/net/eth0/device/driver)") {
		drivers[pod.Line] += " " + pod.ContainerID
	}
	onVF, onTaps := strings.Fields(drivers["igbvf"]), strings.Fields(drivers["virtio_net"])
	if len(onVF) != 1 || len(onTaps) != 2 {
		t.Fatalf("the drivers are %v", drivers)
	}
	expectText(t, execIn(t, onTaps[0], "ping -c 1 -W 60 "+execIn(t, onTaps[1], "hostname -i")), "1 packets received")
	expectText(t, sh(t, "nft list set inet fastiov pods"), execIn(t, onTaps[0], "cat /sys/class/net/eth0/address"))
}

// rtnlOfAStart counts, by program, how often RTNL was held from a pod's request until its workload's start. The refill follows that.
func rtnlOfAStart(t *testing.T) (byProgram map[string]int, total int) {
	t.Helper()
	byProgram = map[string]int{}
	sh(t, "echo mono >/sys/kernel/tracing/trace_clock")
	defer sh(t, "echo local >/sys/kernel/tracing/trace_clock")
	// The kernel takes it by several functions, some of them inlined, and gives it back by this one.
	trace(t, func() {
		pod := startPods(t, 1, 64, "echo ready")[0]
		end := stagesOf(t, pod)["start"].Start
		for _, event := range lines(sh(t, `sed -nE 's/^ *(.*)-[0-9]+ +\[.* ([0-9]+\.[0-9]+): rtnl:.*/\2 \1/p' /sys/kernel/tracing/trace`)) {
			seconds, err := strconv.ParseFloat(event[0], 64)
			if must(t, err); int64(seconds*1e9) > pod.BeganAt && int64(seconds*1e9) < end {
				program, _, _ := strings.Cut(event[1], "/")
				byProgram[program]++
				total++
			}
		}
	}, "p:rtnl __rtnl_unlock")
	return byProgram, total
}

func TestAPooledDeviceSparesAStartMostOfItsRTNL(t *testing.T) {
	softwareNode(t)
	counts := map[string]int{}
	count := func(name string) int {
		byProgram, total := rtnlOfAStart(t)
		t.Logf("%s: %d times: %v", name, total, byProgram)
		counts[name] = total
		return byProgram["fastiov-node"]
	}
	useNetwork(t, object{"device": "none"})
	count("no network")
	useNetwork(t, object{"software_network": "soft"})
	applyLinkNetwork(t, "ipvtap", 0, "")
	count("unpooled")
	applyLinkNetwork(t, "ipvtap", 1, "")
	expectEqual(t, "the daemon's, for an address, its route and two filters", count("pooled"), 4)
	if counts["pooled"] >= counts["unpooled"] || counts["no network"] == 0 {
		t.Errorf("the counts are %v", counts)
	}
}

func TestATenantsSwitchRunsOnlyWhileItIsWantedAndKeepsNothingOfAPod(t *testing.T) {
	const running = "systemctl is-active fastiov-switch fastiov-switch-db | xargs || true"
	const flows = "ovs-ofctl --no-stats dump-flows fiovswitch | sort"
	softwareNode(t)
	expectEqual(t, "with no tenant", sh(t, running), "inactive inactive")
	applyConfig(t, "[[software_network]]\nname = 'soft'\nkind = 'tenant'\nvni = 7\nspare = 1\nmax_connections = 20")
	awaitNetwork(t, 1)
	before := sh(t, flows)
	useNetwork(t, object{"software_network": "soft", "security_group": object{"ingress": []object{{"protocol": "tcp", "ports": 80}}}})
	pods := startPods(t, 2, 64, "echo hello >/tmp/index.html; httpd -h /tmp; httpd -p 81 -h /tmp; cat /sys/class/net/eth0/mtu")
	expectEqual(t, "MTU", pods[0].Line, "1450")
	expectText(t, execIn(t, pods[0].ContainerID, fmt.Sprintf("wget -qO- %s; nc -w 2 %[1]s 81 2>&1 || true", pods[1].IP)), "hello", "timed out")
	const connections = "ovs-dpctl dump-conntrack | grep -c zone= || true"
	if number(t, connections) == 0 {
		t.Error("no connection is tracked")
	}
	t.Run("a pod's connections are bounded, by a restarted switch too", func(t *testing.T) {
		sh(t, "systemctl restart fastiov-switch")
		awaitNetwork(t, 1)
		// The other pod's group drops these, so only the sender's tracks them.
		execIn(t, pods[0].ContainerID, fmt.Sprintf("ping -c 1 -W 1 %s; for port in $(seq 100 140); do nc -w 2 %[1]s $port & done; wait", pods[1].IP))
		const open = "ovs-dpctl dump-conntrack | grep -v 'TIME_WAIT\\|CLOSE' | grep -o 'zone=[0-9]*'"
		expectEqual(t, "the most that are open in one zone", number(t, open+" | sort | uniq -c | sort -n | awk 'END {print $1}'"), 20)
	})
	must(t, host.RemovePods(bounded(t)))
	expectEqual(t, "flows", sh(t, flows), before)
	expectEqual(t, "tracked connections", number(t, connections), 0)
	t.Run("a pod does not join the tenant that is given its VNI", func(t *testing.T) {
		startPods(t, 1, 64, "echo ready")
		applyConfig(t, "[[software_network]]\nname = 'other'\nkind = 'tenant'\nvni = 7\nspare = 0")
		eventually(t, "no tap", "ls /sys/class/net | grep -x 'fiov[0-9]*' || echo no tap")
		eventually(t, before, "%s", flows)
		must(t, host.RemovePods(bounded(t)))
	})
	applyConfig(t, "")
	eventually(t, "inactive inactive", running)
}
