//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"fastiov/lab/node"
)

const (
	// labAddress is the lab's end of the link that the tests come by.
	labAddress = "198.19.0.1"
	// baseConfig comes first in each node.toml here.
	baseConfig = "[timeouts]\nstart = '10m'\ncall = '5m'\n[memory]\nhuge_pages = '1GiB'\n"
)

// applyConfig returns what `fastiovctl config apply` says.
func applyConfig(t *testing.T, format string, values ...any) string {
	t.Helper()
	current = node.Settings{}
	output, err := host.Run(bounded(t), "fastiovctl config apply -", strings.NewReader(baseConfig+fmt.Sprintf(format, values...)))
	must(t, err)
	return output
}

func restoreConfigAfterwards(t *testing.T) {
	t.Cleanup(func() {
		must(t, host.RemovePods(bounded(t)))
		applyConfig(t, "")
	})
}

// peerServer is yet to be started.
func peerServer(t *testing.T, handler http.Handler) *httptest.Server {
	server := &httptest.Server{Config: &http.Server{Handler: handler}}
	must(t, lab.AsPeer(func() (err error) {
		server.Listener, err = net.Listen("tcp", labAddress+":0")
		return err
	}))
	t.Cleanup(server.Close)
	return server
}

// reach waits for an answer from an address whose link may still be coming up. Busybox's ping would send one packet, whatever its deadline.
func reach(t *testing.T, address string) {
	t.Helper()
	peer(t, "timeout", "120", "sh", "-c", `until busybox ping -c 1 -W 2 "$0"; do :; done`, address)
}

// pfPorts returns the PFs' interface names, in the order of the lab's cables.
func pfPorts(t *testing.T) []string {
	return strings.Fields(sh(t, "for pf in /sys/bus/pci/devices/*/sriov_totalvfs; do ls $(dirname $pf)/net; done"))
}

func TestNodeTomlNamesTheNodeAndGivesItsKeysAndTimeServer(t *testing.T) {
	restoreConfigAfterwards(t)
	key := filepath.Join(t.TempDir(), "key")
	peer(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	public, err := os.ReadFile(key + ".pub")
	must(t, err)
	logIn := func() string {
		output, _ := lab.PeerCommand(bounded(t), "ssh", "-F", "none", "-i", key, "-o", "BatchMode=yes",
			"-o", "UserKnownHostsFile=out/lab/known_hosts", "root@198.19.0.2", "uname -n").CombinedOutput()
		return string(output)
	}
	var clock net.PacketConn
	must(t, lab.AsPeer(func() (err error) {
		clock, err = net.ListenPacket("udp", labAddress+":123")
		return err
	}))
	defer func() { _ = clock.Close() }()

	said := applyConfig(t, "[node]\nhostname = 'rack4-7'\n[ssh]\nauthorized_keys = %q\n[time]\nservers = %q", public, labAddress)
	expectText(t, said, "hostname, ssh, time", "Nothing needs a reboot")
	expectEqual(t, "the name, as seen with the new key", logIn(), "rack4-7\n")
	must(t, clock.SetDeadline(time.Now().Add(patience/4)))
	_, _, err = clock.ReadFrom(make([]byte, 48))
	must(t, err)

	applyConfig(t, "")
	expectText(t, logIn(), "Permission denied")
	expectEqual(t, "the name without the key", sh(t, "uname -n"), "fastiov")
}

func TestTheManagementNetworkSharesAPFWithPods(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
	port := pfPorts(t)[0]
	mac := strings.ReplaceAll(strings.ToUpper(sh(t, "cat /sys/class/net/%s/address", port)), ":", "-")
	const static = "[management]\nports = %q\naddresses = '198.18.200.%d/16'\ngateways = '198.18.0.1'\ndns = '198.18.0.53'\n"

	t.Run("by DHCP", func(t *testing.T) {
		dhcp := lab.PeerCommand(bounded(t), "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping",
			"--interface=peer", "--bind-interfaces", "--dhcp-range=198.18.201.7,198.18.201.7,255.255.0.0")
		must(t, dhcp.Start())
		defer func() { _, _ = dhcp.Process.Signal(syscall.SIGTERM), dhcp.Wait() }()
		applyConfig(t, "[management]\nports = %q", port)
		eventually(t, "198.18.201.7/16", "ip address show %s", port)
		reach(t, "198.18.201.7")
	})
	t.Run("and not at all once another port is named", func(t *testing.T) {
		const throughThePF = "ip neighbour flush dev peer; busybox arping -I peer -c 1 -w 3 198.19.0.2 || true"
		expectText(t, peer(t, "sh", "-c", throughThePF), "Received 1 response")
		applyConfig(t, "[management]\nports = '52:54:00:fa:00:01'")
		eventually(t, "1", "cat /proc/sys/net/ipv4/conf/%s/rp_filter", port)
		expectText(t, peer(t, "sh", "-c", throughThePF), "Received 0 response")
		eventually(t, "none", "ip -oneline address show %s | grep inet || echo none", port)
	})
	t.Run("with a static address, while the PF's VFs are made again", func(t *testing.T) {
		applyConfig(t, static, mac, 1)
		eventually(t, "default via 198.18.0.1", "ip route show dev %s proto static", port)
		eventually(t, "nameserver 198.18.0.53", "cat /etc/resolv.conf")
		applyConfig(t, static+"[[pool]]\npf = %q\nvfs = 3", mac, 1, port)
		expectEqual(t, "VFs", len(listVFs(t)), 3)
		reach(t, "198.18.200.1")
		applyConfig(t, static, mac, 1)
	})
	t.Run("and under a pod changes its address, but neither its MTU nor its VFs", func(t *testing.T) {
		pod := startPods(t, 1, 64, node.PingPeer)[0]
		expectText(t, applyConfig(t, static, mac, 2), "Applied: management", "Nothing needs a reboot")
		reach(t, "198.18.200.2")
		expectEqual(t, "addresses", number(t, "ip -4 -oneline address show %s | wc -l", port), 1)
		expectText(t, applyConfig(t, static+"mtu = 1400\n[[pool]]\npf = %q\nvfs = 3", mac, 2, port), "Needs a reboot: pool, management")
		expectEqual(t, "the MTU", number(t, "cat /sys/class/net/%s/mtu", port), 1500)
		execIn(t, pod.ContainerID, node.PingPeer)
	})
}

// testBondAndVLAN needs two PFs.
func testBondAndVLAN(t *testing.T) {
	must(t, host.RemovePods(bounded(t)))
	restoreConfigAfterwards(t)
	ports := pfPorts(t)
	second := sh(t, "basename $(realpath /sys/class/net/%s/device)", ports[1])
	const bond = "[management]\nports = [%q, %q]\naddresses = '198.18.200.1/16'\n"
	applyConfig(t, bond, ports[0], second)
	reach(t, "198.18.200.1")
	active := sh(t, "cat /sys/class/net/mgmt-bond/bonding/active_slave")
	mac := sh(t, "cat /sys/class/net/mgmt-bond/address")
	expectText(t, mac, "52:54:00:fa:01:")
	unplugged := 0
	if active == ports[1] {
		unplugged = 1
	}
	must(t, lab.SetLink(bounded(t), unplugged, false))
	eventually(t, ports[1-unplugged], "cat /sys/class/net/mgmt-bond/bonding/active_slave")
	reach(t, "198.18.200.1")
	must(t, lab.SetLink(bounded(t), unplugged, true))

	// The lab's kernel may have no VLANs, so a pod is the other end.
	applyConfig(t, bond+"vlan = 77", ports[0], second)
	eventually(t, "198.18.200.1/16", "ip address show mgmt-vlan")
	eventually(t, "none is quarantined or without a link", "fastiovctl check || true")
	// A PF keeps its VFs' frames for the bond's MAC to itself, and the bond drops those of a spare port.
	eventually(t, ports[0], "cd /sys/class/net/mgmt-bond/bonding; echo %s >active_slave || true; cat active_slave", ports[0])
	useNetwork(t, object{"vlan": 77, "pool": ports[0]})
	expectText(t, startPods(t, 1, 64, "until ping -c 1 -W 2 198.18.200.1 >/dev/null; do :; done; echo reached")[0].Line, "reached")
	expectText(t, peer(t, "sh", "-c", "busybox ping -c 1 -w 3 198.18.200.1 || true"), "0 packets received")
}

// testDelivery reboots the node.
func testDelivery(t *testing.T) {
	var serving atomic.Bool
	server := peerServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !serving.Load() {
			http.Error(w, "not yet", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprint(w, baseConfig+"[node]\nhostname = 'from-url'\n[guest]\ndefault_vcpus = 2")
	}))
	server.Start()
	text := fmt.Sprintf("%s[node]\nhostname = 'from-disk'\nconfig_url = %q\n[management]\nports = %q\naddresses = '198.18.200.9/16'\n",
		baseConfig, server.URL, strings.Join(pfPorts(t), " "))
	fromNotepad, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
	must(t, err)
	_, err = host.Run(bounded(t), "cat >$(bootctl -x)/NODE.TOML", bytes.NewReader(fromNotepad))
	must(t, err)

	must(t, lab.Reboot(bounded(t)))
	expectEqual(t, "the name while the server is down", sh(t, "uname -n"), "from-disk")
	reach(t, "198.18.200.9")
	expectText(t, sh(t, "fastiovctl check || true"), "has not come from its URL")
	serving.Store(true)
	eventually(t, "/etc/fastiov/node.toml is in force", "fastiovctl check || true")
	expectEqual(t, "the name afterwards", sh(t, "uname -n"), "from-url")
	expectEqual(t, "who can read the files", sh(t, "stat -c %%a /etc/fastiov/node.toml* | sort -u"), "600")
}
