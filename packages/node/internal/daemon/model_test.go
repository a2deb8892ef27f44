package daemon

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
)

const modelVFs = 3

// tenant is what a pod has been told and has done. It is never read from the daemon.
type tenant struct {
	id, vf            string
	vlan              int
	attached          bool
	admitted          bool
	launched          bool
	killShim, killVMM func()
	// A VFIO group can stay open after its VMM's exit.
	groupOpen bool
}

// reachesVF is true while the pod has its VF, or could still open it.
func (p *tenant) reachesVF() bool {
	return p.attached || p.groupOpen || p.killVMM != nil || p.killShim != nil && !p.launched
}

// model plays random events at a daemon, whose background work races with them.
type model struct {
	*rig
	random  *rand.Rand
	tenants []*tenant
	history []string
	// inDriver, if set, runs in place of the start of each change to a VF.
	inDriver atomic.Pointer[func() error]
}

func (m *model) note(format string, values ...any) {
	m.history = append(m.history, fmt.Sprintf(format, values...))
}

func (m *model) some(fits func(*tenant) bool) *tenant {
	for _, i := range m.random.Perm(len(m.tenants)) {
		if fits(m.tenants[i]) {
			return m.tenants[i]
		}
	}
	return nil
}

func (m *model) owners() []*tenant {
	return slices.DeleteFunc(slices.Clone(m.tenants), func(p *tenant) bool { return !p.reachesVF() })
}

func (m *model) newTenant() *tenant {
	p := &tenant{id: fmt.Sprint("pod", len(m.tenants)), vlan: len(m.tenants) + 1}
	m.tenants = append(m.tenants, p)
	return p
}

func (m *model) ask(p *tenant) (nodeapi.Device, error) {
	return m.Lease(m.t.Context(), m.request(p.id, func(in *nodeapi.LeaseRequest) { in.Settings.VLAN = p.vlan }))
}

func (m *model) granted(p *tenant, vf string) {
	for _, other := range m.owners() {
		if other.vf == vf {
			m.t.Fatalf("%s was given %s, which %+v can still reach", p.id, vf, other)
		}
	}
	p.vf, p.attached = vf, true
}

func (m *model) add() {
	p := m.newTenant()
	m.note("ADD %s", p.id)
	leased, err := m.ask(p)
	if err != nil && len(m.owners()) < modelVFs {
		m.until("a VF that nobody has is free", func() bool {
			return slices.ContainsFunc(m.Describe().VFs, func(vf nodeapi.VF) bool { return vf.State == nodeapi.Free })
		})
		leased, err = m.ask(p)
		m.must(err)
	}
	if err == nil {
		m.granted(p, leased.Address)
	} else if rpc.Code(err) != nodeapi.CodeExhausted {
		m.t.Fatal(err)
	}
}

// slowAdd stops inside the PF's driver, where a DEL or a crash overtakes it.
func (m *model) slowAdd() {
	p, crashes, changesFirst := m.newTenant(), m.random.IntN(2) == 0, m.random.Int32N(2)
	m.note("slow ADD %s, crash: %t", p.id, crashes)
	stalled, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	var changes atomic.Int32
	m.inDriver.Store(new(func() error {
		if changes.Add(1) == changesFirst+1 {
			close(stalled)
			<-resume
		}
		return nil
	}))
	go func() {
		defer close(done)
		_, _ = m.ask(p)
	}()
	select {
	case <-stalled:
	case <-done:
	}
	if crashes {
		m.crash(func() {
			close(resume)
			<-done
		})
	} else {
		m.del(p.id)
		close(resume)
		<-done
		m.inDriver.Store(nil)
	}
	// A runtime deletes whatever it failed to add.
	m.del(p.id)
}

// crash gives a new daemon the records as they are now. Nothing that the old one does on its way out takes effect.
func (m *model) crash(endCalls func()) {
	root := m.t.TempDir()
	m.mu.Lock()
	err := os.CopyFS(root, os.DirFS(strings.TrimSuffix(string(m.opts.Store.Leases), "leases")))
	m.inDriver.Store(new(func() error { return syscall.EIO }))
	m.mu.Unlock()
	m.must(err)
	endCalls()
	m.restart(func(opts *Options) {
		m.inDriver.Store(nil)
		opts.Store, err = state.Open(root)
		m.must(err)
	})
}

func (m *model) collect() {
	var valid []nodeapi.Attachment
	for _, p := range m.tenants {
		if p.attached = p.attached && m.random.IntN(3) > 0; p.attached {
			valid = append(valid, eth0(p.id))
		}
	}
	m.note("GC, keeping %v", valid)
	_, err := m.Collect(m.t.Context(), nodeapi.CollectRequest{Network: "net", Valid: valid})
	m.must(err)
}

// event is something that can happen to one pod.
type event struct {
	name    string
	fits    func(*tenant) bool
	happens func(*model, *tenant)
}

var (
	deletion = event{"DEL", func(p *tenant) bool { return p.attached }, func(m *model, p *tenant) {
		p.attached = false
		m.del(p.id)
	}}
	lateDeletion = event{"late DEL", func(p *tenant) bool { return !p.attached }, deletion.happens}
	admission    = event{"admit", func(p *tenant) bool { return p.attached && !p.admitted }, func(m *model, p *tenant) {
		var shim int
		shim, p.killShim = m.spawn()
		_, err := m.Admit(m.t.Context(), nodeapi.AdmitRequest{SandboxID: p.id, ShimPID: shim, MemoryLimit: 2 * mib})
		m.must(err)
		p.admitted = true
	}}
	launch = event{"launch", func(p *tenant) bool { return p.killShim != nil && !p.launched }, func(m *model, p *tenant) {
		var vmm int
		vmm, p.killVMM = m.spawn()
		m.must(m.Launched(m.t.Context(), nodeapi.LaunchedRequest{SandboxID: p.id, VMMPID: vmm}))
		// A VMM may be slow to open its group.
		p.launched, p.groupOpen = true, m.random.IntN(2) == 0
		m.machine.Hold(p.vf, p.groupOpen)
	}}
	vmmExit = event{"VMM exit", func(p *tenant) bool { return p.killVMM != nil }, func(_ *model, p *tenant) {
		p.killVMM()
		p.killVMM = nil
	}}
	shimExit = event{"shim exit", func(p *tenant) bool { return p.killShim != nil }, func(m *model, p *tenant) {
		if p.killVMM == nil && m.random.IntN(2) == 0 {
			m.leave(p.id)
		}
		p.killShim()
		p.killShim = nil
	}}
	groupClose = event{"group close", func(p *tenant) bool { return p.groupOpen && p.killVMM == nil }, func(m *model, p *tenant) {
		p.groupOpen = false
		m.machine.Hold(p.vf, false)
	}}
	events = []event{deletion, lateDeletion, admission, admission, launch, launch, vmmExit, shimExit, groupClose}
)

func (m *model) try(e event) bool {
	p := m.some(e.fits)
	if p != nil {
		m.note("%s %s", e.name, p.id)
		e.happens(m, p)
	}
	return p != nil
}

func (m *model) step() {
	switch choice := m.random.IntN(len(events) + 5); choice - len(events) {
	case 0, 1:
		m.add()
	case 2:
		m.slowAdd()
	case 3:
		m.collect()
	case 4:
		m.note("crash")
		m.crash(func() {})
	default:
		m.try(events[choice])
	}
}

func (m *model) checkOwners() {
	for index := range modelVFs {
		vf, vlan := m.vf(devicetest.VF(1, index)), m.machine.Settings(1, index).Vlan
		for _, p := range m.owners() {
			if p.vf == vf.Address && (vf.SandboxID != p.id || vlan != p.vlan || p.attached && vf.State == nodeapi.Releasing) {
				m.t.Fatalf("%+v has a VF that is %+v, on VLAN %d", p, vf, vlan)
			}
		}
	}
}

func FuzzNoVFEverHasTwoOwnersAndNoneIsLost(f *testing.F) {
	for seed := range uint64(16) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		t.Parallel()
		m := &model{rig: newRig(t, modelVFs), random: rand.New(rand.NewPCG(seed, 0))}
		defer func() {
			if t.Failed() {
				t.Log(strings.Join(m.history, "\n"))
			}
		}()
		m.machine.BeforeSet = func(string, string) error {
			if hook := m.inDriver.Load(); hook != nil {
				return (*hook)()
			}
			return nil
		}
		m.restart(impatient)
		atBoot := m.Describe()
		for range 150 {
			m.step()
			m.checkOwners()
		}
		for _, e := range []event{deletion, vmmExit, shimExit, groupClose} {
			for m.try(e) {
				m.checkOwners()
			}
		}
		m.until("the node is as it was", func() bool { return cmp.Equal(atBoot, m.Describe()) && m.files() == nil })
		for index := range modelVFs {
			if diff := cmp.Diff(devicetest.DefaultSettings(), m.machine.Settings(1, index)); diff != "" {
				t.Error(diff)
			}
		}
	})
}
