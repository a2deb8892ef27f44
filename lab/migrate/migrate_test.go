//go:build cluster

package migrate

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/pair"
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
	pair.ExpectText(t, m.Sh(t, "ip link | grep 'vf '"), m.inPod(t, "cat /sys/class/net/eth0/address"))
	expectSame(t, "links to the PF", m.Sh(t, "ip -all netns exec ip link | grep -c standby- || true"), "0")
	address := m.inPod(t, "ip -o -4 address show eth0 | awk -F '[ /]+' '{ print $4 }'")
	expectSame(t, "holds that have it for away", m.Sh(t, "fastiovctl addresses | grep '^%s .*away' || true", address), "")
	counted, _ := strconv.Atoi(m.inPod(t, "tail -1 /data/count"))
	m.Sh(t, "until [ $(crictl logs %s | wc -l) -gt %d ]; do sleep 1; done", theContainer, counted)
	for what, text := range map[string]string{"log": m.Sh(t, "crictl logs %s", theContainer), "file": m.inPod(t, "cat /data/count")} {
		for i, line := range strings.Split(text, "\n") {
			if line != fmt.Sprint(i+1) {
				t.Fatalf("line %d of its %s is %q", i+1, what, line)
			}
		}
	}
}

func TestAPodMovesBetweenTwoNodes(t *testing.T) {
	first, second := startNodes(t)
	pair.Must(t, errors.Join(first.WaitIdle(pair.Bounded(t)), second.WaitIdle(pair.Bounded(t))))
	empty := [2]string{first.Sh(t, "%s", node.Census), second.Sh(t, "%s", node.Census)}
	pod := first.start(t, "fastiov-dedicated", workload)
	was := first.inPod(t, identity)
	move := func(t *testing.T, from, to member) {
		whileTalking(t, first.Lab, pod.IP, func() { t.Log(strings.Join(strings.Fields(from.Sh(t, "%s", from.migration(to))), " ")) })
		to.expectWhole(t, was)
	}

	t.Run("and keeps its connection, its files and its log", func(t *testing.T) {
		move(t, first, second)
		pair.ExpectText(t, second.Sh(t, "crictl pods; crictl inspectp %s", theSandbox), "Ready", "fastiov-dedicated", pod.IP)
		first.awaitCensus(t, empty[0])
	})
	if t.Failed() {
		return
	}

	t.Run("and its old node gives its address to no other", func(t *testing.T) {
		pair.ExpectText(t, first.Sh(t, "fastiovctl addresses"), pod.IP, "away")
		// The range has two addresses, and host-local goes round it.
		for range 2 {
			if other := first.start(t, "fastiov", "echo ready"); other.IP == pod.IP {
				t.Errorf("a new pod got %s", other.IP)
			}
			pair.Must(t, first.RemovePods(pair.Bounded(t)))
		}
		first.Sh(t, "mkdir -p /run/labtool")
	})

	stays := func(t *testing.T, script string, causes ...string) {
		t.Helper()
		whileTalking(t, first.Lab, pod.IP, func() { pair.ExpectText(t, second.failure(t, script), causes...) })
		second.Sh(t, "until ! ip -all netns exec ip link | grep -q standby-; do sleep 1; done")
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
		first.Sh(t, "crictl runp --runtime fastiov-dedicated <(echo '%s')", `{"metadata": {"name": "other", "namespace": "fastiov-lab", "uid": "other"}}`)
		stays(t, second.migration(first), "not enough dedicated cores", "the pod goes on here")
		first.Sh(t, "crictl rmp --force --all")
	})

	t.Run("and has its VF again if the command is killed", func(t *testing.T) {
		stays(t, fmt.Sprintf("%s & %s; kill -KILL $!; echo killed; wait $!", second.migration(first), detached("kill -0 $!")), "killed")
		first.awaitCensus(t, empty[0])
	})

	survives := func(t *testing.T, blow string, causes ...string) {
		t.Helper()
		whileTalking(t, first.Lab, pod.IP, func() {
			said := second.interrupt(t, first, func() { first.Sh(t, "%s", blow) })
			pair.ExpectText(t, said, append(causes, "the pod goes on here", "exit status 1")...)
		})
		second.expectWhole(t, was)
	}
	t.Run("and has its VF again if the target's QEMU dies", func(t *testing.T) {
		survives(t, "kill -KILL $(pidof qemu)", "the target says")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and has its VF again if the target's QEMU hangs", func(t *testing.T) {
		first.useSecrets(t, secret)
		// This change does not restart the receiver.
		first.configure(t, "20s", secret)
		defer first.useSecrets(t, secret)
		survives(t, "kill -STOP $(pidof qemu)", "QEMU has not loaded the guest in 20s")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and has its VF again if the target's disk fills up", func(t *testing.T) {
		survives(t, "fallocate -l $(($(df --output=avail /var/lib | tail -1) - 4096))K /var/lib/ballast", "the state partition has no room")
		first.Sh(t, "rm /var/lib/ballast")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and stays if the target's receiver dies, whose remains block no later move", func(t *testing.T) {
		survives(t, "systemctl kill --signal KILL fastiov-migration; until crictl pods | grep NotReady && ss -Hltn | grep :7450; do sleep 1; done")
	})

	t.Run("but not while it has a removed file open", func(t *testing.T) {
		second.inPod(t, "touch /held; (exec 4</held; rm /held; exec sleep 9999) >/dev/null 2>&1 & while [ -e /held ]; do sleep 1; done")
		stays(t, second.migration(first), "has been removed", "/held", "the pod goes on here")
		second.inPod(t, "killall sleep")
		first.awaitCensus(t, empty[0])
	})

	t.Run("and runs on neither node if its commit is lost, until it is told to", func(t *testing.T) {
		between := startRelay(t, first.Lab, first)
		whileTalking(t, first.Lab, pod.IP, func() {
			pair.ExpectText(t, second.failure(t, "fastiovctl migrate "+theSandbox+" "+between.address), "is stopped here, and may be running on the target")
			first.awaitCensus(t, empty[0])
			expectSame(t, "its exits", second.Sh(t, "fastiovctl exits %s | awk '/total/ { print $2 }'", theSandbox), "0.0")
			pair.ExpectText(t, second.failure(t, second.migration(first)), "is stopped here")
			second.Sh(t, "fastiovctl resume %s", theSandbox)
		})
		second.expectWhole(t, was)
		if between.sawPlainText.Load() || between.carried.Load() < 10<<20 {
			t.Errorf("of %d bytes between the nodes, some were plain text: %t", between.carried.Load(), between.sawPlainText.Load())
		}
	})

	t.Run("and back again, where its end frees its address", func(t *testing.T) {
		move(t, second, first)
		second.awaitCensus(t, empty[1])
		pair.Must(t, first.RemovePods(pair.Bounded(t)))
		first.awaitCensus(t, empty[0])
		expectSame(t, "held addresses", first.Sh(t, "fastiovctl addresses --json"), "[]")
	})

	t.Run("and runs on over virtio-net if the target's VF does not start", func(t *testing.T) { testNoVF(t, first, second) })
	t.Run("with a container that ends on the way and one whose image is pulled, but with none that waits to start", func(t *testing.T) { testPassengers(t, first, second) })
	t.Run("and keeps to its VLAN and its MAC on the way", func(t *testing.T) { testVLAN(t, first, second) })
}
