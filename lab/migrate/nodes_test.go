//go:build cluster

// Package migrate tests live migration between two lab nodes. `make openqa SCENARIO=migrate` runs it.
package migrate

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const settings = `memory.huge_pages = "512MiB"
	dedicated.cpus = 1
	timeouts = {start = "4m", call = "%s", hang = "20m"}
	migration = {listen = 7450, secrets = [%s]}
`

const callTimeout = "2m"

const secret, otherSecret = `"the-secret-of-the-lab-is-no-secret"`, `"another-secret-of-32-or-more-characters"`

type member struct {
	pair.Member
	// addresses is its IPAM's range.
	addresses [2]string
}

// startNodes uses the two that are up, if they are, and leaves those so.
func startNodes(t *testing.T) (first, second member) {
	one, two := pair.Open(t)
	first, second = member{one, [2]string{"198.18.1.1", "198.18.1.2"}}, member{two, [2]string{"198.18.2.1", "198.18.2.2"}}
	if !two.Lab.Running() {
		pair.Boot(t, one, two, func(ctx context.Context, m pair.Member) error {
			config := fmt.Appendf(nil, settings, callTimeout, secret)
			return m.Lab.UpDedicated(ctx, machine.Options{CPUs: 2, MemoryBytes: 2 << 30, Config: config, Progress: os.Stdout})
		})
	}
	pair.LogIfFailed(t, "journalctl --no-pager --output cat --lines 8 --grep 'WARN|ERROR'", one, two)
	for _, m := range []member{first, second} {
		m.Sh(t, "labtool remove; rm -rf /var/lib/fastiov/addresses /run/cni/networks/*; mkdir -p /run/labtool")
		m.useSecrets(t, secret)
		m.useNetwork(t, 0)
	}
	return first, second
}

func (m member) useSecrets(t *testing.T, list string) {
	t.Helper()
	m.configure(t, callTimeout, list)
}

func (m member) configure(t *testing.T, timeout, secrets string) {
	t.Helper()
	m.Sh(t, "echo %s | fastiovctl config apply -; until ss -Hltn | grep -q :7450; do sleep 1; done", node.Quote(fmt.Sprintf(settings, timeout, secrets)))
}

func (m member) useNetwork(t *testing.T, vlan int) {
	t.Helper()
	addresses := map[string]any{"subnet": "198.18.0.0/16", "rangeStart": m.addresses[0], "rangeEnd": m.addresses[1]}
	ipam := map[string]any{"type": "host-local", "dataDir": "/run/cni/networks", "ranges": [][]any{{addresses}}}
	pair.Must(t, m.SetNetwork(pair.Bounded(t), map[string]any{"ipam": ipam, "vlan": vlan}))
}

func (m member) start(t *testing.T, handler, script string) burst.Sample {
	t.Helper()
	samples, err := m.Burst(pair.Bounded(t), burst.Request{Pods: 1, MemoryMiB: 128, Handler: handler, Tools: true, Script: script})
	pair.Must(t, err)
	pair.Must(t, node.Failures(samples))
	return samples[0]
}

// inPod runs a script in the node's one dedicated pod.
func (m member) inPod(t *testing.T, script string) string {
	t.Helper()
	return m.Sh(t, "crictl exec %s sh -c %s", theContainer, node.Quote(script))
}

const (
	theSandbox   = `$(fastiovctl pods | awk -v id=$(ls /run/fastiov/movable | head -c 13) '$1 == id { print $1 }')`
	theContainer = "$(crictl ps --quiet --pod " + theSandbox + ")"
)

func (m member) migration(to member) string {
	return "fastiovctl migrate --json " + theSandbox + " " + to.Lab.Address()
}

// detached is a script that returns once the node's dedicated pod has no VF. It exits if the move ends before that, which goesOn tests.
func detached(goesOn string) string {
	return `{ vmm=$(pgrep -f 'qemu .*cpu-p[m]'); while ls -l /proc/$vmm/fd | grep /dev/vfio >/dev/null; do ` + goesOn + ` || exit; sleep 0.1; done; }`
}

// interrupt holds a migration still while the pod has only virtio-net, and then lets it go on. It returns its exit status, and what it said.
func (m member) interrupt(t *testing.T, to member, meanwhile func()) string {
	t.Helper()
	m.Sh(t, `rm -f /run/move.log; systemd-run --quiet --unit move --property StandardOutput=file:/run/move.log sh -c '"$$@"; echo "exit status $$?"' move %s
		%s; systemctl kill --signal STOP move`, m.migration(to), detached("! grep -s -B 9 'exit status' /run/move.log >&2"))
	meanwhile()
	return m.Sh(t, "systemctl kill --signal CONT move; while systemctl is-active --quiet move; do sleep 1; done; cat /run/move.log")
}

// failure runs a script that must fail, and returns all that it said.
func (m member) failure(t *testing.T, script string) string {
	t.Helper()
	return m.Sh(t, "if (%s) 2>&1; then echo 'this should have failed' >&2; false; fi", script)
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
	got := m.Sh(t, "%s", node.Census)
	for deadline := time.Now().Add(pair.Patience / 4); got != want && time.Now().Before(deadline); time.Sleep(time.Second) {
		got = m.Sh(t, "%s", node.Census)
	}
	expectSame(t, "what the node holds", got, want)
}
