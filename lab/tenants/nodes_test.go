//go:build cluster

// Package tenants tests tenant networks across two lab nodes. `make openqa SCENARIO=tenants` runs it.
package tenants

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// The rates of the tenant "slow" on the first node, in Mbit/s. An emulated node carries several times as much.
const sendRate, receiveRate = 4, 2

// settings lists both nodes as peers, as a file that all nodes share would.
const settings = `memory.huge_pages = "768MiB"
	software_network = [
		{name = "blue", kind = "tenant", vni = 100, spare = 2, peers = ["198.19.0.2", "198.19.0.3"]},
		{name = "red", kind = "tenant", vni = 200, spare = 0, peers = ["198.19.0.2", "198.19.0.3"]},
		{name = "slow", kind = "tenant", vni = 300, spare = 1, peers = ["198.19.0.2", "198.19.0.3"], max_tx_rate = %d, max_rx_rate = %d},
	]
`

type object = map[string]any

type member struct{ pair.Member }

// pod serves its name on ports 80 and 81.
type pod struct {
	burst.Sample
	on member
}

// startNodes gives the first no SR-IOV NIC.
func startNodes(t *testing.T) (first, second member) {
	one, two := pair.Open(t)
	first, second = member{one}, member{two}
	pair.Boot(t, one, two, func(ctx context.Context, m pair.Member) error {
		if m.Lab == one.Lab {
			return first.boot(ctx, machine.NoPFs, fmt.Sprintf(settings, sendRate, receiveRate))
		}
		return second.boot(ctx, 1, fmt.Sprintf(settings, 0, 0))
	})
	pair.LogIfFailed(t, "journalctl --no-pager --lines 40 --unit 'fastiov-switch*' --unit fastiov-node", one, two)
	return first, second
}

func (m member) boot(ctx context.Context, pfs int, config string) error {
	if err := m.Lab.Up(ctx, machine.Options{PFs: pfs, MemoryBytes: 2 << 30, Config: []byte(config), Progress: os.Stdout}); err != nil {
		return err
	}
	image, err := os.Open("../../out/bench-image.tar")
	if err != nil {
		return err
	}
	defer image.Close()
	if _, err := m.Run(ctx, "ctr --namespace k8s.io images import --local -", image); err != nil {
		return err
	}
	_, err = m.AwaitNetwork(ctx, "blue", 2)
	return err
}

// start gives the pod the addresses 10.0.0.host and fd00::host.
func (m member) start(t *testing.T, tenant string, host int, group object) pod {
	t.Helper()
	addresses := node.StaticAddresses(fmt.Sprintf("10.0.0.%d/24", host), fmt.Sprintf("fd00::%d/64", host))
	pair.Must(t, m.SetNetwork(pair.Bounded(t), object{"software_network": tenant, "ipam": addresses, "security_group": group}))
	samples, err := m.Burst(pair.Bounded(t), burst.Request{
		Pods: 1, MemoryMiB: 96, Image: "localhost/bench:latest",
		Script: fmt.Sprintf("echo %s%d >/tmp/index.html; httpd -h /tmp && httpd -p 81 -h /tmp && echo ready", tenant, host),
	})
	pair.Must(t, err)
	pair.Must(t, node.Failures(samples))
	return pod{samples[0], m}
}

func (p pod) run(t *testing.T, format string, values ...any) string {
	t.Helper()
	return p.on.Sh(t, "crictl exec %s sh -c %s", p.ContainerID, node.Quote(fmt.Sprintf(format, values...)))
}

// finds fails the test unless that pod answers at an address.
func (p pod) finds(t *testing.T, name, address string) {
	t.Helper()
	if got := p.run(t, "timeout 60 wget -qO- 'http://%s' 2>&1 || echo nobody", address); got != name {
		t.Errorf("at %s: got %q, want %s", address, got, name)
	}
}

// misses fails the test if anybody answers, even with a refusal. Each use stands beside a finds, which shows that the path works.
func (p pod) misses(t *testing.T, address string, port int) {
	t.Helper()
	if got := p.run(t, "nc -w 5 %s %d </dev/null 2>&1 || true", address, port); !strings.Contains(got, "timed out") && !strings.Contains(got, "No route") {
		t.Errorf("port %d of %s was reached: %q", port, address, got)
	}
}
