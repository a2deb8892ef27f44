//go:build cluster

package migrate

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

// workload echoes, and counts into its log and into a file that it keeps open.
const workload = burst.Tools + `/steady echo &
	until nc 127.0.0.1 7 </dev/null 2>/dev/null; do sleep 1; done
	mkdir -p /data/inner; head -c 3000000 /dev/urandom >/data/inner/noise; ln /data/inner/noise /data/twin; rm /bin/vi
	exec 3>/data/count; n=0; while n=$((n + 1)); do echo $n; echo $n >&3; usleep 200000; done`

// identity is what must not change with a move.
const identity = `cat /proc/sys/kernel/random/boot_id /sys/class/net/eth0/address; ip -o -4 address show eth0 | awk '{print $4}'
	md5sum /data/twin; stat -c %h /data/twin; stat -c %i /data/count; ls /bin/vi 2>&1; pidof steady`

// expectWhole fails the test unless the pod is on this node, as it was, and sends through its VF alone.
func (m member) expectWhole(t *testing.T, was string) {
	t.Helper()
	expectSame(t, "the pod", m.inPod(t, identity), was)
	expectSame(t, "the link that sends", m.inPod(t, "cat /sys/class/net/eth0/bonding/active_slave"), "direct")
	expectText(t, m.run(t, "ip link | grep 'vf '"), m.inPod(t, "cat /sys/class/net/eth0/address"))
	expectSame(t, "links to the PF", m.run(t, "ip -all netns exec ip link | grep -c standby- || true"), "0")
	counted, _ := strconv.Atoi(m.inPod(t, "tail -1 /data/count"))
	m.run(t, "until [ $(crictl logs %s | wc -l) -gt %d ]; do sleep 1; done", theContainer, counted)
	for what, text := range map[string]string{"log": m.run(t, "crictl logs %s", theContainer), "file": m.inPod(t, "cat /data/count")} {
		for i, line := range strings.Split(text, "\n") {
			if line != fmt.Sprint(i+1) {
				t.Fatalf("line %d of its %s is %q", i+1, what, line)
			}
		}
	}
}

func TestAPodMovesBetweenTwoNodes(t *testing.T) {
	first, second := startNodes(t)
	empty := [2]string{first.run(t, "%s", node.Census), second.run(t, "%s", node.Census)}
	pod := first.start(t, "fastiov-dedicated", workload)
	was := first.inPod(t, identity)
	move := func(t *testing.T, from, to member) {
		whileTalking(t, first.lab, pod.IP, func() { t.Log(strings.Join(strings.Fields(from.run(t, "%s", from.migration(to))), " ")) })
		to.expectWhole(t, was)
	}

	t.Run("and keeps its connection, its files and its log", func(t *testing.T) {
		move(t, first, second)
		expectText(t, second.run(t, "crictl pods; crictl inspectp %s", theSandbox), "Ready", "fastiov-dedicated", pod.IP)
		first.awaitCensus(t, empty[0])
	})
	if t.Failed() {
		return
	}

	t.Run("and its old node gives its address to no other", func(t *testing.T) {
		expectText(t, first.run(t, "fastiovctl addresses"), pod.IP, "away")
		// The range has two addresses, and host-local goes round it.
		for range 2 {
			if other := first.start(t, "fastiov", "echo ready"); other.IP == pod.IP {
				t.Errorf("a new pod got %s", other.IP)
			}
			stopIf(t, first.RemovePods(limited(t)))
		}
		first.run(t, "mkdir -p /run/labtool")
	})

	stays := func(t *testing.T, script string, causes ...string) {
		t.Helper()
		whileTalking(t, first.lab, pod.IP, func() { expectText(t, second.failure(t, script), causes...) })
		second.run(t, "until ! ip -all netns exec ip link | grep -q standby-; do sleep 1; done")
		second.expectWhole(t, was)
	}
	t.Run("but not to a node with another secret", func(t *testing.T) {
		first.useSecrets(t, otherSecret)
		stays(t, second.migration(first), "secret is not among")
		// The source now accepts the target, and the target still refuses the source.
		second.useSecrets(t, secret+","+otherSecret)
		stays(t, second.migration(first), "this node's first secret is not among")
		first.useSecrets(t, otherSecret+","+secret)
	})

	t.Run("but not to a node with no core left", func(t *testing.T) {
		first.run(t, "crictl runp --runtime fastiov-dedicated <(echo '%s')", `{"metadata": {"name": "other", "namespace": "fastiov-lab", "uid": "other"}}`)
		stays(t, second.migration(first), "not enough dedicated cores", "the pod goes on here")
		first.run(t, "crictl rmp --force --all")
	})

	t.Run("and has its VF again if the command is killed", func(t *testing.T) {
		stays(t, fmt.Sprintf("%s & %s; kill -KILL $!; echo killed; wait $!", second.migration(first), detached), "killed")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and has its VF again if the target's QEMU dies", func(t *testing.T) {
		// The command is held while the target is struck, so that the pod can't get there first.
		whileTalking(t, first.lab, pod.IP, func() {
			second.run(t, "systemd-run --quiet --unit struck %s; %s; systemctl kill --signal STOP struck", second.migration(first), detached)
			first.run(t, "kill -KILL $(pidof qemu)")
			second.run(t, "systemctl kill --signal CONT struck; until systemctl is-failed --quiet struck; do sleep 1; done; systemctl reset-failed struck")
		})
		expectText(t, second.run(t, "journalctl --unit struck --lines 10"), "the target says", "the pod goes on here")
		second.expectWhole(t, was)
		first.awaitCensus(t, empty[0])
	})

	t.Run("and stays if the target's receiver dies, whose remains block no later move", func(t *testing.T) {
		second.run(t, "systemd-run --quiet --unit struck %s; %s; systemctl kill --signal STOP struck", second.migration(first), detached)
		first.run(t, "systemctl kill --signal KILL fastiov-migration; until crictl pods | grep NotReady && ss -Hltn | grep :7450; do sleep 1; done")
		second.run(t, "systemctl kill --signal CONT struck; until systemctl is-failed --quiet struck; do sleep 1; done; systemctl reset-failed struck")
		second.expectWhole(t, was)
	})

	t.Run("but not while it has a removed file open", func(t *testing.T) {
		second.inPod(t, "touch /held; (exec 4</held; rm /held; exec sleep 9999) >/dev/null 2>&1 & while [ -e /held ]; do sleep 1; done")
		stays(t, second.migration(first), "has been removed", "/held", "the pod goes on here")
		second.inPod(t, "killall sleep")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and runs on neither node if its commit is lost, until it is told to", func(t *testing.T) {
		between := startRelay(t, first.lab, first)
		whileTalking(t, first.lab, pod.IP, func() {
			expectText(t, second.failure(t, "fastiovctl migrate "+theSandbox+" "+between.address), "is stopped here, and may be running on the target")
			first.awaitCensus(t, empty[0])
			expectSame(t, "its exits", second.run(t, "fastiovctl exits %s | awk '/total/ { print $2 }'", theSandbox), "0.0")
			expectText(t, second.failure(t, second.migration(first)), "is stopped here")
			second.run(t, "fastiovctl resume %s", theSandbox)
		})
		second.expectWhole(t, was)
		if between.sawPlainText.Load() || between.carried.Load() < 10<<20 {
			t.Errorf("of %d bytes between the nodes, some were plain text: %t", between.carried.Load(), between.sawPlainText.Load())
		}
	})

	t.Run("and back again, where its end frees its address", func(t *testing.T) {
		move(t, second, first)
		second.awaitCensus(t, empty[1])
		stopIf(t, first.RemovePods(limited(t)))
		first.awaitCensus(t, empty[0])
		expectSame(t, "held addresses", first.run(t, "fastiovctl addresses --json"), "[]")
	})

	t.Run("and keeps to its VLAN and its MAC on the way", func(t *testing.T) { testVLAN(t, first, second) })
}

// detached is a script that returns once the node's dedicated pod has no VF.
const detached = `{ vmm=$(pgrep -f 'qemu .*cpu-p[m]'); while ls -l /proc/$vmm/fd | grep /dev/vfio >/dev/null; do sleep 0.1; done; }`

// testVLAN holds a migration still while the pod has only virtio-net.
func testVLAN(t *testing.T, first, second member) {
	// The first node's PF is a port of a bond, as it is if that carries the management network.
	first.run(t, `pf=$(fastiovctl vfs | awk 'END { print $3 }'); ip link add ports type bond mode active-backup
		ip link set $pf down; ip link set $pf master ports; ip link set ports up; until fastiovctl check; do sleep 1; done`)
	defer first.run(t, "ip link delete ports; systemctl restart fastiov-pools")
	first.useNetwork(t, 7)
	second.useNetwork(t, 7)
	pod, neighbour := first.start(t, "fastiov-dedicated", "echo ready"), second.start(t, "fastiov", "echo ready")
	reaches := func(on member, address, preparation string) string {
		return on.inPod(t, fmt.Sprintf("{ %s; } >/dev/null; ping -c 1 -w 10 %s >/dev/null && echo yes || echo no", preparation, address))
	}
	first.run(t, `systemd-run --quiet --unit move %s; %s; systemctl kill --signal STOP move`, first.migration(second), detached)
	expectSame(t, "the link that sends", first.inPod(t, "cat /sys/class/net/eth0/bonding/active_slave"), "standby")
	expectSame(t, "it reaches its VLAN", reaches(first, neighbour.IP, ":"), "yes")
	expectSame(t, "it reaches the untagged peer", reaches(first, node.Peer.String(), ":"), "no")

	heard := func() string {
		return second.run(t, "crictl exec %s cat /proc/net/arp | grep -c 02:00:00:00:00:99 || true", neighbour.ContainerID)
	}
	mac := first.inPod(t, "cat /sys/class/net/eth0/address")
	expectSame(t, "it reaches its VLAN under another MAC", reaches(first, neighbour.IP, "ip link set eth0 address 02:00:00:00:00:99; ip neigh flush all"), "no")
	expectSame(t, "entries that the neighbour has for that MAC", heard(), "0")
	first.inPod(t, "ip link set eth0 address "+mac)

	first.run(t, "systemctl kill --signal CONT move; while systemctl is-active --quiet move; do sleep 1; done; ! systemctl is-failed --quiet move")
	expectSame(t, "it reaches its VLAN from the target", reaches(second, neighbour.IP, "ip -o address | grep "+pod.IP+" || exit"), "yes")
}
