//go:build cluster

package tenants

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"testing"

	"fastiov/lab/internal/pair"
	"fastiov/lab/node"
)

// sendToBlue is a script for bash. It sends a node the VXLAN of a datagram for blue's 10.0.0.2.
func sendToBlue(t *testing.T, podMAC, nodeAddress string) string {
	mac, err := net.ParseMAC(podMAC)
	pair.Must(t, err)
	packet := slices.Concat(
		[]byte{8, 0, 0, 0, 0, 0, 100, 0},
		mac, []byte{2, 0, 0, 0, 0, 99, 8, 0},
		[]byte{0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0x66, 0x6d, 10, 0, 0, 99, 10, 0, 0, 2},
		[]byte{0, 9, 0, 9, 0, 8, 0, 0},
	)
	var escaped string
	for _, b := range packet {
		escaped += fmt.Sprintf(`\x%02x`, b)
	}
	// bash would send each line by itself.
	return fmt.Sprintf(`printf '%s' >/tmp/vxlan.$$; cat /tmp/vxlan.$$ >/dev/udp/%s/4789; rm /tmp/vxlan.$$`, escaped, nodeAddress)
}

// testForgedTunnels sends the same bytes in four ways. The last is the control.
func testForgedTunnels(t *testing.T, peer member, victim pod) {
	const received = `awk '/^Udp: [0-9]/ { print $3 }' /proc/net/snmp`
	target := victim.on
	send := sendToBlue(t, victim.mac(t), target.Lab.Address())

	pair.Must(t, target.Lab.PeerCommand(pair.Bounded(t), "bash", "-ec", send).Run())

	// What a pod of runc sends leaves with its node's address.
	peer.Sh(t, `ip netns add routed; trap 'ip netns delete routed; nft delete table ip routed' EXIT
		ip link add routed type veth peer eth0 netns routed; ip address add 10.88.0.1/24 dev routed; ip link set routed up
		ip -n routed address add 10.88.0.2/24 dev eth0; ip -n routed link set eth0 up; ip -n routed route add default via 10.88.0.1
		nft 'table ip routed { chain out { type nat hook postrouting priority srcnat; ip saddr 10.88.0.2 masquerade; }; }'
		sysctl net.ipv4.ip_forward=1
		ip netns exec routed busybox ping -c 1 -W 60 %s
		ip netns exec routed bash -ec %s`, target.Lab.Address(), node.Quote(send))

	// A pod with a VF can take any address. It has the node's bash.
	pair.Must(t, target.SetNetwork(pair.Bounded(t), nil))
	forge := fmt.Sprintf(`ln -s usr/lib usr/lib64 /; ip address add %s/32 dev eth0; ip route add %s dev eth0 src %[1]s; arp -s %[2]s %s
		/usr/bin/bash -ec %s; %s`, peer.Lab.Address(), target.Lab.Address(), target.Sh(t, "cat /sys/bus/pci/drivers/igb/*/net/*/address"), node.Quote(send), node.PingPeer)
	container, err := json.Marshal(object{
		"metadata": object{"name": "forger"}, "image": object{"image": "localhost/busybox:latest"}, "command": []string{"sleep", "inf"},
		"mounts": []object{{"host_path": "/usr", "container_path": "/usr", "readonly": true}},
		"linux":  object{"security_context": object{"capabilities": object{"add_capabilities": []string{"NET_ADMIN"}}}},
	})
	pair.Must(t, err)
	target.Sh(t, `cd /tmp; echo %s >container.json; echo '{"metadata": {"name": "forger", "namespace": "fastiov-lab", "uid": "forger"}}' >pod.json
		crictl exec $(crictl run --no-pull --runtime fastiov container.json pod.json) sh -ec %s; crictl rmp --force $(crictl pods --quiet --name forger)`,
		node.Quote(string(container)), node.Quote(forge))

	if got := victim.run(t, received); got != "0" {
		t.Fatalf("%s forged datagrams have arrived", got)
	}
	peer.Sh(t, "%s", send)
	victim.run(t, `for try in $(seq 60); do [ $(%s) = 0 ] || exit 0; sleep 1; done; echo "a peer's datagram did not arrive" >&2; false`, received)
}
