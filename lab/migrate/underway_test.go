//go:build cluster

package migrate

import (
	"fmt"
	"testing"

	"fastiov/lab/internal/pair"
	"fastiov/lab/internal/registry"
	"fastiov/lab/node"
)

// Each test here has a pod of its own, and changes something while that is on its way from the first node to the second.

func removePods(t *testing.T, nodes ...member) {
	for _, m := range nodes {
		m.Sh(t, `labtool remove; mkdir -p /run/labtool; fastiovctl addresses | awk '/away/ { print $1 }' | xargs -rn 1 fastiovctl addresses release`)
	}
}

// The source's copy is stale by then, so this failure must not send the pod back.
func testNoVF(t *testing.T, first, second member) {
	defer removePods(t, first, second)
	pod := first.start(t, "fastiov-dedicated", workload)
	was := first.inPod(t, identity)
	whileTalking(t, first.Lab, pod.IP, func() {
		// The VF's link will need this name.
		said := first.interrupt(t, second, func() { first.inPod(t, "ip link add name direct type bond") })
		pair.ExpectText(t, said, "the pod has moved, but", "it runs over virtio-net", "fastiovctl resume", "exit status 1", second.Sh(t, "crictl pods --quiet"))
		expectSame(t, "pods at the source", first.Sh(t, "crictl pods --quiet"), "")
		expectSame(t, "the link that sends", second.inPod(t, "cat /sys/class/net/eth0/bonding/active_slave"), "standby")
		pair.ExpectText(t, second.inPod(t, node.PingPeer), "bytes from")
		second.inPod(t, "ip link delete direct")
		second.Sh(t, "fastiovctl resume %s", theSandbox)
	})
	second.expectWhole(t, was)
}

func testPassengers(t *testing.T, first, second member) {
	defer removePods(t, first, second)
	images, err := registry.New("../..", func(name, _ string) registry.Image {
		return registry.Image{Files: map[string]registry.File{"origin": {Text: name, Mode: 0o644}}}
	})
	pair.Must(t, err)
	address, err := first.Lab.Serve(0, images)
	pair.Must(t, err)
	for _, m := range []member{first, second} {
		m.Sh(t, "%s", registry.Use(address))
	}
	// An earlier arrival has pulled it by its digest, which leaves it no name to be removed by.
	pulled := first.Sh(t, "crictl pull pulled >&2; crictl inspecti --output go-template --template '{{.status.id}}' pulled")
	second.Sh(t, "crictl rmi %s || true", pulled)
	pair.ExpectText(t, second.failure(t, "crictl inspecti "+pulled), "no such image")

	const pod = `{"metadata": {"name": "two", "namespace": "fastiov-lab", "uid": "two"}, "log_directory": "/run/labtool/two",
		"linux": {"resources": {"memory_limit_in_bytes": 134217728}}}`
	sandbox := first.Sh(t, "echo '%s' >/run/pod.json; crictl runp --runtime fastiov-dedicated /run/pod.json", pod)
	create := func(name, image, script string) string {
		const container = `{"metadata": {"name": %q}, "log_path": %[1]q, "image": {"image": %q}, "command": ["sh", "-c", %q]}`
		return first.Sh(t, "crictl create --no-pull %s <(echo %s) /run/pod.json", sandbox, node.Quote(fmt.Sprintf(container, name, image, script)))
	}
	stayer := create("stayer", "pulled", "exec sleep inf")
	leaver := create("leaver", "localhost/busybox:latest", "until [ -e /go ]; do usleep 100000; done; sleep 2; echo last words; exit 7")
	first.Sh(t, "crictl start %s", leaver)
	pair.ExpectText(t, first.failure(t, first.migration(second)), `container "stayer" has not started`)
	first.Sh(t, "crictl start %s", stayer)

	var late string
	said := first.interrupt(t, second, func() { late = create("late", "pulled", "true") })
	pair.ExpectText(t, said, `container "late" has not started`, "the pod goes on here")
	first.Sh(t, "crictl rm %s", late)
	second.Sh(t, "while crictl pods --quiet | grep .; do sleep 1; done")

	said = first.interrupt(t, second, func() {
		first.Sh(t, `crictl exec %s touch /go; until crictl logs %[1]s | grep 'last words'; do sleep 1; done`, leaver)
	})
	pair.ExpectText(t, said, "exit status 0")
	const arrived = "$(crictl ps --all --quiet --name leaver)"
	second.Sh(t, "until crictl ps --quiet --state exited | grep .; do sleep 1; done")
	expectSame(t, "its exit code", second.Sh(t, "crictl inspect --output go-template --template '{{.status.exitCode}}' %s", arrived), "7")
	expectSame(t, "its log", second.Sh(t, "crictl logs %s", arrived), "last words")
	expectSame(t, "the other's image", second.inPod(t, "cat /origin"), "pulled")
}

func testVLAN(t *testing.T, first, second member) {
	// The first node's PF is a port of a bond, as it is if that carries the management network.
	first.Sh(t, `pf=$(fastiovctl vfs | awk 'END { print $3 }'); ip link add ports type bond mode active-backup
		ip link set $pf down; ip link set $pf master ports; ip link set ports up; until fastiovctl check; do sleep 1; done`)
	defer first.Sh(t, "ip link delete ports; systemctl restart fastiov-pools")
	first.useNetwork(t, 7)
	second.useNetwork(t, 7)
	pod, neighbour := first.start(t, "fastiov-dedicated", "echo ready"), second.start(t, "fastiov", "echo ready")
	reaches := func(on member, address, preparation string) string {
		return on.inPod(t, fmt.Sprintf("{ %s; } >/dev/null; ping -c 1 -w 10 %s >/dev/null && echo yes || echo no", preparation, address))
	}
	said := first.interrupt(t, second, func() {
		expectSame(t, "the link that sends", first.inPod(t, "cat /sys/class/net/eth0/bonding/active_slave"), "standby")
		expectSame(t, "it reaches its VLAN", reaches(first, neighbour.IP, ":"), "yes")
		expectSame(t, "it reaches the untagged peer", reaches(first, node.Peer.String(), ":"), "no")

		heard := func() string {
			return second.Sh(t, "crictl exec %s cat /proc/net/arp | grep -c 02:00:00:00:00:99 || true", neighbour.ContainerID)
		}
		mac := first.inPod(t, "cat /sys/class/net/eth0/address")
		expectSame(t, "it reaches its VLAN under another MAC", reaches(first, neighbour.IP, "ip link set eth0 address 02:00:00:00:00:99; ip neigh flush all"), "no")
		expectSame(t, "entries that the neighbour has for that MAC", heard(), "0")
		first.inPod(t, "ip link set eth0 address "+mac)
	})
	pair.ExpectText(t, said, "exit status 0")
	expectSame(t, "it reaches its VLAN from the target", reaches(second, neighbour.IP, "ip -o address | grep "+pod.IP+" || exit"), "yes")
}
