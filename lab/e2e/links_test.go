//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"fastiov/lab/node"
)

// ptp replaces the route that comes with its address, as several cluster networks do.
const pointToPoint = `{"cniVersion": "1.0.0", "name": "ptp", "plugins": [{"type": "ptp", "mtu": 1400, "ipam": {"type": "host-local", "dataDir": "/tmp/ptp",
	"ranges": [[{"subnet": "10.86.0.0/24"}], [{"subnet": "2001:db8:86::/64"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}`

// useFirstNetwork puts a list before the lab's own, which pods get as well if they may have two.
func useFirstNetwork(t *testing.T, list string, networks int) {
	const files = "/etc/cni/fastiov.d/10-first.conflist /etc/containerd/conf.d/networks.toml"
	sh(t, `set -- %s; echo %s >$1; printf 'version = 3\n[plugins."io.containerd.cri.v1.runtime".cni]\nmax_conf_num = %d\n' >$2
		systemctl restart containerd`, files, node.Quote(list), networks)
	t.Cleanup(func() {
		must(t, host.RemovePods(bounded(t)))
		sh(t, "rm %s; systemctl restart containerd; echo 0 | tee /proc/sys/net/ipv{4/ip_,6/conf/all/}forward*", files)
	})
}

func TestAnotherPluginsVethReachesTheGuestAloneOrBesideAVF(t *testing.T) {
	for networks, interfaces := range map[int]string{1: "eth0 lo", 2: "eth0 eth1 lo"} {
		t.Run(interfaces, func(t *testing.T) {
			freshNode(t, usual)
			useFirstNetwork(t, pointToPoint, networks)
			pod := startPods(t, 1, 64, "seq 200000 >/tmp/index.html; httpd -h /tmp; echo $(ls /sys/class/net)")[0]
			expectEqual(t, "interfaces", pod.Line, interfaces)
			expectEqual(t, "what the node gets", sh(t, "busybox wget -qO- http://%s | md5sum", pod.IP), sh(t, "seq 200000 | md5sum"))
			const routes = "busybox ip route | grep eth0 | head -n 3"
			expectEqual(t, "routes", execIn(t, pod.ContainerID, routes), sh(t, "ip netns exec $(ls /run/netns) %s", routes))
			expectText(t, execIn(t, pod.ContainerID, "cat /sys/class/net/eth0/mtu; ping -c 1 -W 60 2001:db8:86::1; hostname -i"), "1400", "1 packets received", pod.IP)
			expectText(t, execIn(t, pod.ContainerID, "nc -w 30 10.86.0.1 22 </dev/null 2>&1 || true"), "No route to host")
			if networks == 2 {
				expectText(t, execIn(t, pod.ContainerID, node.PingPeer+"; ip route get 198.18.0.1"), "bytes from", "dev eth1")
			}
		})
	}
}

func TestAChainedPluginsMTUReachesTheVFAndItsMACIsRefused(t *testing.T) {
	const chain = `{"cniVersion": "1.0.0", "name": "tuned", "plugins": [
		{"type": "fastiov", "ipam": {"type": "static", "addresses": [{"address": "198.18.203.1/16"}]}}, {"type": "tuning", "dataDir": "/tmp/tuning", %s}]}`
	t.Run("mtu", func(t *testing.T) {
		freshNode(t, usual)
		useFirstNetwork(t, fmt.Sprintf(chain, `"mtu": 1300`), 1)
		expectEqual(t, "in the guest", startPods(t, 1, 64, "cat /sys/class/net/eth0/mtu")[0].Line, "1300")
	})
	t.Run("mac", func(t *testing.T) {
		freshNode(t, usual)
		useFirstNetwork(t, fmt.Sprintf(chain, `"mac": "02:00:00:00:00:07"`), 1)
		expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, "a chained CNI plugin has given eth0 the MAC 02:00:00:00:00:07")
	})
}

func TestPortForwardReachesTheGuestsLoopback(t *testing.T) {
	freshNode(t, usual)
	pod := startPods(t, 1, 64, "seq 200000 >/tmp/index.html; httpd -p 127.0.0.1:81 -h /tmp; httpd -p [::1]:82 -h /tmp; echo ready")[0]
	sh(t, "systemd-run --quiet --collect --unit forward crictl port-forward %s 8081:81 8082:82", pod.SandboxID)
	defer sh(t, "systemctl stop forward")
	for _, port := range []int{8081, 8082} {
		eventually(t, sh(t, "seq 200000 | md5sum"), "busybox wget -qO- http://127.0.0.1:%d | md5sum || true", port)
	}
	const fetch = "ip netns exec $(ls /run/netns) busybox wget -qO- http://%s"
	expectText(t, refusal(t, fetch, "127.0.0.1:83"), "reset by peer")
	expectText(t, refusal(t, fetch, pod.IP+":81"), "Connection refused")
}

func TestDHCPGivesAVFItsAddressOnItsOwnVLAN(t *testing.T) {
	for vlan, prefix := range map[int]string{0: "198.18.202", 79: "192.0.2"} {
		t.Run(fmt.Sprint("VLAN ", vlan), func(t *testing.T) {
			freshNode(t, usual)
			link, leases := "peer", t.TempDir()+"/leases"
			if vlan != 0 {
				link = "tagged"
				joinVLAN(t, link, byte(vlan))
			}
			peer(t, "ip", "address", "add", prefix+".1/24", "dev", link)
			defer peer(t, "ip", "address", "delete", prefix+".1/24", "dev", link)
			server := lab.PeerCommand(bounded(t), "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--dhcp-leasefile="+leases,
				"--interface="+link, "--bind-interfaces", "--dhcp-ignore=tag:!pod", "--dhcp-match=set:pod,61,/fastiov/", fmt.Sprintf("--dhcp-range=%s.7,%[1]s.7,255.255.255.0", prefix))
			must(t, server.Start())
			defer func() { _, _ = server.Process.Signal(syscall.SIGTERM), server.Wait() }()

			useNetwork(t, object{"vlan": vlan, "ipam": object{"type": "dhcp"}})
			pod := startPods(t, 1, 64, "echo $(ls /sys/class/net)")[0]
			expectEqual(t, "address and interfaces", pod.IP+" "+pod.Line, prefix+".7 eth0 lo")
			// Only the guest may answer for the address.
			expectText(t, peer(t, "busybox", "arping", "-b", "-I", link, "-c", "1", "-w", "5", pod.IP), "Received 1 response", vfOf(t, listVFs(t), pod).MAC)
			given, _ := os.ReadFile(leases)
			expectText(t, string(given), pod.IP)
			must(t, host.RemovePods(bounded(t)))
		})
	}
}

func TestCnitoolDrivesThePluginUnderSriovCNIsNameAndWritesKatasFile(t *testing.T) {
	freshNode(t, usual)
	const list = `{"cniVersion": "1.1.0", "name": "by-tool", "plugins": [{"type": "sriov", "dan": true, "deviceID": %q, "capabilities": {"mac": true, "ips": true},
		"ipam": {"type": "static", "routes": [{"dst": "0.0.0.0/0", "gw": "198.18.0.1"}]}}]}`
	vf := listVFs(t)[3].Address
	folder := sh(t, "cd $(mktemp -d); echo %s >by-tool.conflist; ip netns add by-tool; pwd", node.Quote(fmt.Sprintf(list, vf)))
	defer sh(t, "ip netns delete by-tool")
	tool := func(command string) string {
		return sh(t, `NETCONFPATH=%s CNI_PATH=/opt/cni/bin:/usr/lib/cni CAP_ARGS='{"mac": "02:00:00:00:00:09", "ips": ["198.18.9.9/16"]}' \
			cnitool %s by-tool /run/netns/by-tool`, folder, command)
	}
	tool("status")
	expectText(t, tool("add"), vf, "198.18.9.9/16", "02:00:00:00:00:09")
	tool("check")
	expectEqual(t, "Kata's file", sh(t, "cat /run/kata-containers/dans/*"), strings.Join(strings.Fields(`{"netns": "/run/netns/by-tool", "devices": [{
		"name": "eth0", "guest_mac": "02:00:00:00:00:09", "device": {"type": "vfio", "pci_device_id": "`+vf+`"},
		"network_info": {"interface": {"ip_addresses": ["198.18.9.9/16"], "mtu": 1500}, "routes": [{"dest": "0.0.0.0/0", "gateway": "198.18.0.1"}], "neighbors": []}}]}`), ""))
	expectText(t, sh(t, "fastiovctl status"), "0 under way")
	tool("del")
	tool("add")
	tool("gc")
	expectEqual(t, "Kata's files afterwards", sh(t, "ls /run/kata-containers/dans"), "")
}

func TestARouteThatAGuestCannotBeGivenIsRefused(t *testing.T) {
	freshNode(t, usual)
	useFirstNetwork(t, strings.Replace(pointToPoint, "}}]}", `}}, {"type": "sbr"}]}`, 1), 1)
	expectText(t, refusedPod(t, nil), "in table 100 is refused")
}
