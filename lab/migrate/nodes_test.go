//go:build cluster

// Package migrate tests live migration between two lab nodes. `make openqa SCENARIO=migrate` runs it.
package migrate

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
const patience = 8 * time.Minute

const settings = `memory.huge_pages = "512MiB"
	dedicated.cpus = 1
	timeouts = {start = "4m", call = "2m", hang = "20m"}
	migration = {listen = 7450, secrets = [%s]}
`

const secret, otherSecret = `"the-secret-of-the-lab-is-no-secret"`, `"another-secret-of-32-or-more-characters"`

type member struct {
	node.Node
	lab *machine.Lab
	// addresses is its IPAM's range.
	addresses [2]string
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

// startNodes uses the two that are up, if they are, and leaves those so.
func startNodes(t *testing.T) (first, second member) {
	lab, err := machine.Open()
	stopIf(t, err)
	first = member{node.Node{Shell: lab}, lab, [2]string{"198.18.1.1", "198.18.1.2"}}
	second = member{node.Node{Shell: lab.Second()}, lab.Second(), [2]string{"198.18.2.1", "198.18.2.2"}}
	borrowed := lab.Second().Running()
	t.Cleanup(func() {
		for i, m := range []member{first, second} {
			if t.Failed() {
				journal, _ := m.Run(limited(t), "journalctl --no-pager --output cat --lines 8 --grep 'WARN|ERROR'", nil)
				t.Logf("node %d:\n%s", i+1, journal)
			}
		}
		if !borrowed && os.Getenv("KEEP_LAB") == "" {
			stopIf(t, lab.Down(context.Background()))
		}
	})
	if !borrowed {
		stopIf(t, lab.Down(limited(t)))
		both, ctx := errgroup.WithContext(limited(t))
		for _, m := range []member{first, second} {
			both.Go(func() error {
				// The second joins the network that the first makes.
				for m.lab != lab && !lab.Running() && ctx.Err() == nil {
					time.Sleep(time.Second)
				}
				return m.lab.UpDedicated(ctx, machine.Options{CPUs: 2, MemoryBytes: 2 << 30, Config: fmt.Appendf(nil, settings, secret), Progress: os.Stdout})
			})
		}
		stopIf(t, both.Wait())
	}
	for _, m := range []member{first, second} {
		m.run(t, "labtool remove; rm -rf /var/lib/fastiov/addresses /run/cni/networks/*; mkdir -p /run/labtool")
		m.useSecrets(t, secret)
		m.useNetwork(t, 0)
	}
	return first, second
}

func (m member) run(t *testing.T, format string, values ...any) string {
	t.Helper()
	output, err := m.Run(limited(t), fmt.Sprintf(format, values...), nil)
	stopIf(t, err)
	return output
}

func (m member) useSecrets(t *testing.T, list string) {
	t.Helper()
	m.run(t, "echo %s | fastiovctl config apply -; until ss -Hltn | grep -q :7450; do sleep 1; done", node.Quote(fmt.Sprintf(settings, list)))
}

func (m member) useNetwork(t *testing.T, vlan int) {
	t.Helper()
	addresses := map[string]any{"subnet": "198.18.0.0/16", "rangeStart": m.addresses[0], "rangeEnd": m.addresses[1]}
	ipam := map[string]any{"type": "host-local", "dataDir": "/run/cni/networks", "ranges": [][]any{{addresses}}}
	stopIf(t, m.SetNetwork(limited(t), map[string]any{"ipam": ipam, "vlan": vlan}))
}

func (m member) start(t *testing.T, handler, script string) burst.Sample {
	t.Helper()
	samples, err := m.Burst(limited(t), burst.Request{Pods: 1, MemoryMiB: 128, Handler: handler, Tools: true, Script: script})
	stopIf(t, err)
	stopIf(t, node.Failures(samples))
	return samples[0]
}

// inPod runs a script in the node's one dedicated pod.
func (m member) inPod(t *testing.T, script string) string {
	t.Helper()
	return m.run(t, "crictl exec %s sh -c %s", theContainer, node.Quote(script))
}

const (
	theSandbox   = `$(fastiovctl pods | awk -v id=$(ls /run/fastiov/movable | head -c 13) '$1 == id { print $1 }')`
	theContainer = "$(crictl ps --quiet --pod " + theSandbox + ")"
)

func (m member) migration(to member) string {
	return "fastiovctl migrate --json " + theSandbox + " " + to.lab.Address()
}

// failure runs a script that must fail, and returns all that it said.
func (m member) failure(t *testing.T, script string) string {
	t.Helper()
	return m.run(t, "if (%s) 2>&1; then echo 'this should have failed' >&2; false; fi", script)
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func expectSame(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got\n%s\nwant\n%s", what, got, want)
	}
}

// awaitCensus fails the test unless the node comes to hold just what it did.
func (m member) awaitCensus(t *testing.T, want string) {
	t.Helper()
	got := m.run(t, "%s", node.Census)
	for deadline := time.Now().Add(patience / 4); got != want && time.Now().Before(deadline); time.Sleep(time.Second) {
		got = m.run(t, "%s", node.Census)
	}
	expectSame(t, "what the node holds", got, want)
}
