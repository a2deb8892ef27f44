//go:build cluster

package tenants

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/internal/pair"
)

func TestTenants(t *testing.T) {
	first, second := startNodes(t)
	blue1, blue2 := first.start(t, "blue", 1, nil), second.start(t, "blue", 2, nil)
	red1, red2 := first.start(t, "red", 1, nil), second.start(t, "red", 2, nil)
	guarded := first.start(t, "blue", 3, object{
		"ingress": []object{{"protocol": "tcp", "ports": "70-80", "cidr": "10.0.0.2"}, {"protocol": "icmp"}},
		"egress":  []object{{"protocol": "tcp", "ports": 81}},
	})

	t.Run("a node with no SR-IOV NIC passes its check", func(t *testing.T) { t.Log(first.Sh(t, "fastiovctl check >&2; fastiovctl networks")) })
	t.Run("pods of one tenant reach each other", func(t *testing.T) {
		blue1.finds(t, "blue2", "10.0.0.2")
		blue2.finds(t, "blue1", "[fd00::1]")
		// A whole frame crosses the tunnel, and fragments cross a security group.
		blue1.run(t, "ping -c 1 -W 60 -s 1422 10.0.0.2 && ping -c 1 -W 60 -s 4000 10.0.0.3")
	})
	t.Run("two tenants with the same addresses don't", func(t *testing.T) {
		red1.finds(t, "red2", "10.0.0.2")
		red2.finds(t, "red1", "10.0.0.1")
		blue2.finds(t, "blue3", "10.0.0.3")
		red2.misses(t, "10.0.0.3", 80)
		if neighbours := red1.run(t, "ping -c 1 -W 3 10.0.0.3; ip neigh"); strings.Contains(neighbours, guarded.mac(t)) {
			t.Errorf("on one node, red has found a pod of blue: %s", neighbours)
		}
	})
	t.Run("a security group blocks what it should", func(t *testing.T) {
		blue2.finds(t, "blue3", "10.0.0.3")
		blue2.misses(t, "10.0.0.3", 81)
		blue2.misses(t, "fd00::3", 80)
		blue1.misses(t, "10.0.0.3", 80)
		guarded.finds(t, "blue1", "10.0.0.1:81")
		guarded.finds(t, "blue2", "[fd00::2]:81")
		guarded.misses(t, "10.0.0.1", 80)
	})
	t.Run("only a peer's VXLAN gets in", func(t *testing.T) { testForgedTunnels(t, first, blue2) })
	t.Run("iperf3 sees the rate limits", func(t *testing.T) {
		client, server := first.start(t, "slow", 1, nil), second.start(t, "slow", 2, nil)
		server.run(t, "iperf3 --server --daemon")
		for option, limit := range map[string]float64{"": sendRate, "--reverse": receiveRate} {
			report := client.run(t, "iperf3 --client 10.0.0.2 --omit 3 --time 15 --format k %s", option)
			found := regexp.MustCompile(` ([0-9.]+) Kbits/sec +receiver`).FindStringSubmatch(report)
			if found == nil {
				t.Fatal(report)
			}
			rate, _ := strconv.ParseFloat(found[1], 64)
			if t.Logf("%.2f Mbit/s of %g", rate/1000, limit); math.Abs(rate/1000/limit-1) > 0.1 {
				t.Errorf("that is not within 10%%:\n%s", report)
			}
		}
	})
	t.Run("tenants stay joined and apart when the switch and the daemon are killed", func(t *testing.T) {
		for _, units := range []string{"fastiov-switch fastiov-switch-db", "fastiov-node"} {
			first.Sh(t, "systemctl kill --signal KILL %s", units)
			_, err := first.AwaitNetwork(pair.Bounded(t), "blue", 2)
			pair.Must(t, err)
			blue2.finds(t, "blue3", "10.0.0.3")
			blue2.misses(t, "10.0.0.3", 81)
			red2.finds(t, "red1", "10.0.0.1")
		}
	})
	t.Run("an address's next pod has none of the last one's rules, and is reached at once", func(t *testing.T) {
		first.Sh(t, "crictl rmp --force %s", guarded.SandboxID)
		first.start(t, "blue", 3, nil)
		blue2.finds(t, "blue3", "10.0.0.3:81")
	})
}

func (p pod) mac(t *testing.T) string { return p.run(t, "cat /sys/class/net/eth0/address") }
