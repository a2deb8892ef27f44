//go:build cluster

// Package tenants tests tenant networks across two lab nodes. `make openqa SCENARIO=tenants` runs it.
package tenants

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// patience bounds every wait. It is no measure of speed.
const patience = 5 * time.Minute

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

type member struct {
	node.Node
	lab *machine.Lab
}

// pod serves its name on ports 80 and 81.
type pod struct {
	burst.Sample
	on member
}

func stopIf(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limited(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

// startNodes gives the first no SR-IOV NIC.
func startNodes(t *testing.T) (first, second member) {
	lab, err := machine.Open()
	stopIf(t, err)
	first, second = member{node.Node{Shell: lab}, lab}, member{node.Node{Shell: lab.Second()}, lab.Second()}
	stopIf(t, lab.Down(limited(t)))
	t.Cleanup(func() {
		for i, m := range []member{first, second} {
			if t.Failed() {
				journal, _ := m.Run(limited(t), "journalctl --no-pager --lines 40 --unit 'fastiov-switch*' --unit fastiov-node", nil)
				t.Logf("node %d:\n%s", i+1, journal)
			}
		}
		stopIf(t, lab.Down(context.Background()))
	})
	both, ctx := errgroup.WithContext(limited(t))
	both.Go(func() error { return first.boot(ctx, machine.NoPFs, fmt.Sprintf(settings, sendRate, receiveRate)) })
	both.Go(func() error {
		// It joins the network that the first makes.
		for !lab.Running() && ctx.Err() == nil {
			time.Sleep(time.Second)
		}
		return second.boot(ctx, 1, fmt.Sprintf(settings, 0, 0))
	})
	stopIf(t, both.Wait())
	return first, second
}

func (m member) boot(ctx context.Context, pfs int, config string) error {
	if err := m.lab.Up(ctx, machine.Options{PFs: pfs, MemoryBytes: 2 << 30, Config: []byte(config), Progress: os.Stdout}); err != nil {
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

func (m member) run(t *testing.T, format string, values ...any) string {
	t.Helper()
	output, err := m.Run(limited(t), fmt.Sprintf(format, values...), nil)
	stopIf(t, err)
	return output
}

// start gives the pod the addresses 10.0.0.host and fd00::host.
func (m member) start(t *testing.T, tenant string, host int, group object) pod {
	t.Helper()
	addresses := node.StaticAddresses(fmt.Sprintf("10.0.0.%d/24", host), fmt.Sprintf("fd00::%d/64", host))
	stopIf(t, m.SetNetwork(limited(t), object{"software_network": tenant, "ipam": addresses, "security_group": group}))
	samples, err := m.Burst(limited(t), burst.Request{
		Pods: 1, MemoryMiB: 96, Image: "localhost/bench:latest",
		Script: fmt.Sprintf("echo %s%d >/tmp/index.html; httpd -h /tmp && httpd -p 81 -h /tmp && echo ready", tenant, host),
	})
	stopIf(t, err)
	stopIf(t, node.Failures(samples))
	return pod{samples[0], m}
}

func (p pod) run(t *testing.T, format string, values ...any) string {
	t.Helper()
	return p.on.run(t, "crictl exec %s sh -c %s", p.ContainerID, node.Quote(fmt.Sprintf(format, values...)))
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
