package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/prepare"
	"fastiov/packages/node/internal/state"
)

const (
	mib = spelling.MiB
	gib = spelling.GiB
	// patience only ends a test that has already failed.
	patience = 30 * time.Second
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// rig is a daemon on a prepared machine. Its shims and VMMs are real processes.
type rig struct {
	*Daemon
	t        *testing.T
	machine  *devicetest.Machine
	macs     atomic.Int32
	firewall firewall
}

// newRig has a PF with so many VFs, and 1 GiB of huge pages, on each of its NUMA nodes.
func newRig(t *testing.T, vfsOnNode ...int) *rig {
	sizes := make([]int64, len(vfsOnNode))
	for i := range sizes {
		sizes[i] = 4 * gib
	}
	r := &rig{t: t, machine: devicetest.New(sizes...)}
	for node, vfs := range vfsOnNode {
		r.machine.AddPF(fmt.Sprint("eth", node+1), vfs, node)
	}
	store, err := state.Open(t.TempDir())
	r.must(err)
	opts := Options{Config: config.Default(), Host: r.machine.Host(), Store: store, Firewall: &r.firewall, Timelines: t.TempDir(), KataFolder: t.TempDir(), WarmFolder: t.TempDir(), CPUs: 4}
	opts.CDI = cdi.Folder(t.TempDir())
	opts.EndGuest = func(context.Context, string, string) error { return nil }
	opts.Config.HugePages = config.Share{Percent: 25}
	r.must(prepare.Node{Host: opts.Host, Store: store, Config: opts.Config}.All(t.Context()))
	r.Daemon, err = New(opts)
	r.must(err)
	t.Cleanup(func() { r.Close() })
	return r
}

// restart replaces the daemon. meanwhile can change the next one's options.
func (r *rig) restart(meanwhile func(*Options)) {
	r.Close()
	opts := r.opts
	meanwhile(&opts)
	var err error
	r.Daemon, err = New(opts)
	r.must(err)
}

func impatient(opts *Options) { opts.Config.Timeouts.Call = 10 * time.Millisecond }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) refused(err error, code, words string) {
	r.t.Helper()
	if err == nil || rpc.Code(err) != code || !strings.Contains(err.Error(), words) {
		r.t.Fatalf("got %v (code %q), want %q (code %q)", err, rpc.Code(err), words, code)
	}
}

func eth0(sandbox string) nodeapi.Attachment {
	return nodeapi.Attachment{SandboxID: sandbox, IfName: "eth0", Network: "net"}
}

type option func(*nodeapi.LeaseRequest)

func (r *rig) request(sandbox string, options ...option) nodeapi.LeaseRequest {
	in := nodeapi.LeaseRequest{Attachment: eth0(sandbox)}
	in.Settings.MAC = fmt.Sprintf("02:00:00:00:00:%02x", r.macs.Add(1))
	for _, change := range options {
		change(&in)
	}
	in.Interface = podnet.Interface{Name: in.IfName, MAC: in.Settings.MAC}
	return in
}

func (r *rig) tryLease(sandbox string, options ...option) error {
	_, err := r.Lease(r.t.Context(), r.request(sandbox, options...))
	return err
}

func (r *rig) lease(sandbox string, options ...option) (address string) {
	r.t.Helper()
	leased, err := r.Lease(r.t.Context(), r.request(sandbox, options...))
	r.must(err)
	return leased.Address
}

func (r *rig) del(sandbox string) { r.must(r.Release(r.t.Context(), eth0(sandbox))) }

func (r *rig) leave(sandbox string) {
	r.must(r.Leave(r.t.Context(), nodeapi.LeaveRequest{SandboxID: sandbox}))
}

// tryAdmit has the test's own process for a shim.
func (r *rig) tryAdmit(sandbox string, memory int64) (nodeapi.Grant, error) {
	return r.Admit(r.t.Context(), nodeapi.AdmitRequest{SandboxID: sandbox, ShimPID: os.Getpid(), MemoryLimit: memory})
}

func (r *rig) spawn() (pid int, kill func()) {
	child := exec.Command("sleep", "infinity")
	r.must(child.Start())
	kill = sync.OnceFunc(func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	})
	r.t.Cleanup(kill)
	return child.Process.Pid, kill
}

type pod struct {
	vf                string
	killShim, killVMM func()
}

// start takes a pod of 256 MiB through ADD, Admit and Launched.
func (r *rig) start(sandbox string) pod {
	r.t.Helper()
	p := pod{vf: r.lease(sandbox)}
	var shim, vmm int
	shim, p.killShim = r.spawn()
	vmm, p.killVMM = r.spawn()
	_, err := r.Admit(r.t.Context(), nodeapi.AdmitRequest{SandboxID: sandbox, ShimPID: shim})
	r.must(err)
	r.must(r.Launched(r.t.Context(), nodeapi.LaunchedRequest{SandboxID: sandbox, VMMPID: vmm}))
	r.must(os.WriteFile(filepath.Join(r.opts.Timelines, sandbox), nil, 0o600))
	return p
}

func (r *rig) vf(address string) nodeapi.VF {
	for _, vf := range r.Describe().VFs {
		if vf.Address == address {
			return vf
		}
	}
	return nodeapi.VF{}
}

func (r *rig) expect(address string, want nodeapi.State) {
	r.t.Helper()
	if vf := r.vf(address); vf.State != want {
		r.t.Fatalf("the VF is %+v, want it %s", vf, want)
	}
}

// until looks again whenever the daemon announces a change.
func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for {
		r.mu.Lock()
		changed := r.changed
		r.mu.Unlock()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			r.t.Fatalf("never: %s; the node is %+v", what, r.Describe())
		}
	}
}

func (r *rig) await(address string, want nodeapi.State) {
	r.t.Helper()
	r.until("the VF is "+string(want), func() bool { return r.vf(address).State == want })
}

// files lists the records and timelines that exist.
func (r *rig) files() (names []string) {
	for _, folder := range []string{string(r.opts.Store.Leases), string(r.opts.Store.Guests), r.opts.Timelines} {
		found, _ := filepath.Glob(folder + "/*")
		names = append(names, found...)
	}
	return names
}

// stall stops the first change to a VF inside the PF's driver, until resume is called.
func (r *rig) stall() (stalled chan struct{}, resume func()) {
	stalled, resumed := make(chan struct{}), make(chan struct{})
	var taken atomic.Bool
	r.machine.BeforeSet = func(string, string) error {
		if !taken.Swap(true) {
			close(stalled)
			<-resumed
		}
		return nil
	}
	return stalled, func() { close(resumed) }
}
