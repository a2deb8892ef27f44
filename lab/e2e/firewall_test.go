//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"fastiov/lab/node"
)

const (
	nodeOnPF = "198.18.200.1"
	// greeting prints what SSH says first, or why it can't be had.
	greeting = "nc -w 60 " + nodeOnPF + " 22 </dev/null 2>&1 | head -1"
	barred   = "No route to host"
)

// shareAPF puts the node on the pods' network, beside the link that the tests come by.
func shareAPF(t *testing.T) {
	port := pfPorts(t)[0]
	sh(t, "ip address add %s/16 dev %s", nodeOnPF, port)
	t.Cleanup(func() { sh(t, "ip address flush dev %s to %s", port, nodeOnPF) })
}

func TestTheFirewallKeepsPodsFromTheNodesServices(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
	applyConfig(t, "")
	shareAPF(t)
	container := runPod(t, nil).run(t, "exec sleep inf", object{"linux": object{"security_context": object{
		"capabilities": object{"add_capabilities": []string{"NET_ADMIN"}},
	}}})
	expectBarred := func(t *testing.T) { t.Helper(); expectText(t, execIn(t, container, greeting), barred) }

	t.Run("and lets others in", func(t *testing.T) {
		expectBarred(t)
		expectText(t, peer(t, "busybox", "sh", "-c", greeting), "SSH-2.0")
	})
	t.Run("whatever address they take", func(t *testing.T) {
		expectText(t, execIn(t, container, "ip address add 198.18.9.9/32 dev eth0; ip route add "+nodeOnPF+" dev eth0 src 198.18.9.9; "+greeting), barred)
	})
	t.Run("and lets them ping the node, and answer it", func(t *testing.T) {
		execIn(t, container, "ping -c 1 -W 120 "+nodeOnPF+"; mkdir /www; echo hello >/www/index.html; httpd -p 8080 -h /www </dev/null >/dev/null 2>&1")
		expectText(t, sh(t, `exec 3<>/dev/tcp/198.18.9.9/8080; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3`), "hello")
	})
	t.Run("and from the networks behind it", func(t *testing.T) {
		server := peerServer(t, http.NotFoundHandler())
		server.Start()
		sh(t, "sysctl net.ipv4.ip_forward=1")
		defer sh(t, "sysctl net.ipv4.ip_forward=0")
		expectText(t, execIn(t, container, "ip route add "+labAddress+" via "+nodeOnPF+"; wget -T 60 "+server.URL+" 2>&1 || true"), barred)
	})
	t.Run("but for the ports that node.toml opens", func(t *testing.T) {
		expectText(t, applyConfig(t, "[firewall]\nopen_to_pods = 22"), "Applied: firewall")
		expectText(t, execIn(t, container, greeting), "SSH-2.0")
		applyConfig(t, "[firewall]\ndisabled = true")
		expectText(t, execIn(t, container, greeting), "SSH-2.0")
		applyConfig(t, "")
		expectBarred(t)
	})
	t.Run("and starts none while its table is gone", func(t *testing.T) {
		sh(t, "nft delete table inet fastiov")
		expectText(t, tryPods(t, 1, 64, "echo ran")[0].Error, "systemctl restart fastiov-firewall")
		expectText(t, refusal(t, "fastiovctl check"), "systemctl restart fastiov-firewall")
		sh(t, "systemctl restart fastiov-firewall; fastiovctl status")
		expectBarred(t)
	})
}

func TestTheFirewallKeepsThePodsOfTheBridgeOutToo(t *testing.T) {
	const network = `{"cniVersion": "1.0.0", "name": "bridge", "type": "bridge", "isGateway": true,
		"ipam": {"type": "static", "addresses": [{"address": "10.88.0.2/16", "gateway": "10.88.0.1"}]}}`
	defer sh(t, "ip netns delete bridged; ip link delete cni0; sysctl net.ipv4.ip_forward=0")
	sh(t, "ip netns add bridged; echo %s | CNI_COMMAND=ADD CNI_CONTAINERID=bridged CNI_NETNS=/run/netns/bridged CNI_IFNAME=eth0 "+
		"CNI_PATH=/usr/lib/cni /usr/lib/cni/bridge", node.Quote(network))
	const connect = "ip netns exec bridged bash -c 'head -1 </dev/tcp/10.88.0.1/22'"
	expectText(t, refusal(t, connect), barred)
	restoreConfigAfterwards(t)
	applyConfig(t, "[firewall]\nopen_to_pods = 22")
	expectText(t, sh(t, connect), "SSH-2.0")
}

func TestOnlyTheNetworksOfAllowFromReachTheNode(t *testing.T) {
	restoreConfigAfterwards(t)
	shareAPF(t)
	expectText(t, refusal(t, "echo %s | fastiovctl config apply -", node.Quote("firewall.allow_from = '198.18.0.0/16'")), "would shut out "+labAddress)
	applyConfig(t, "[firewall]\nallow_from = [%q, '2001:db8::/32']", labAddress)
	expectText(t, peer(t, "busybox", "sh", "-c", strings.Replace(greeting, "-w 60", "-w 3", 1)), "timed out")
	applyConfig(t, "[firewall]\nallow_from = [%q, '198.18.0.0/24']", labAddress)
	expectText(t, peer(t, "busybox", "sh", "-c", greeting), "SSH-2.0")
}
