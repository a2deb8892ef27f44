package pod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
	"fastiov/packages/shim/podconfig"
)

// Warm is a guest that has its VF's driver running, and has never had a pod. Start takes it once.
type Warm struct{ guest *Pod }

// warmth is what a warm guest has that others lack.
type warmth struct {
	// group holds its processes until they move to the pod's.
	group    *vmm.Group
	spare    *vmm.Memory
	maxVCPUs int
	link     *links.Spare
}

func (w *warmth) taps() []vmm.Tap {
	if w.link == nil {
		return nil
	}
	return []vmm.Tap{{File: w.link.Tap, MAC: podnet.RandomMAC()}}
}

func (w *warmth) close(ctx context.Context) error {
	w.link.Close()
	return errors.Join(w.spare.Close(), w.group.Destroy(ctx))
}

// WarmUp boots a guest, with its files in a folder of its own. After a failure, everything has been given back.
func WarmUp(grant nodeapi.WarmGrant, folder string) (*Warm, error) {
	groupPath, err := vmm.GroupPath(nodeapi.WarmParent, grant.ID)
	if err != nil {
		return nil, err
	}
	// No pod waits for these stages.
	p := newPod(grant.ID, folder, timeline.Record(os.DevNull))
	p.grant, p.Group = grant.Grant, &vmm.Group{Path: groupPath, NUMANode: grant.NUMANode}
	p.warm = &warmth{group: p.Group, maxVCPUs: grant.MaxVCPUs}
	// The move to the pod's cgroup keeps one processor in a system call.
	runtime.GOMAXPROCS(2)
	p.takeLongTurns()
	ctx, cancel := p.bound(context.Background(), grant.StartTimeout)
	defer cancel()
	warm := &Warm{p}
	if err := p.warmUp(ctx, grant); err != nil {
		warm.Discard()
		return nil, err
	}
	go p.takePulse(p.machine.Console)
	return warm, nil
}

func (p *Pod) warmUp(ctx context.Context, grant nodeapi.WarmGrant) (err error) {
	network := agentapi.Network{Devices: guestDevices(grant.Devices, nil, links.Found{})}
	if p.memory, err = vmm.NewMemory(grant.MemoryBytes); err != nil {
		return err
	}
	if size := vmm.SpareSize(grant.MaxMemory - grant.MemoryBytes); size > 0 {
		if p.warm.spare, err = vmm.NewSpareMemory(size); err != nil {
			return err
		}
		network.Modules = []string{"virtio_mem"}
	}
	if grant.SpareLink {
		if p.warm.link, err = links.NewSpare(); err != nil {
			return err
		}
		p.namespace = fmt.Sprint("/proc/self/fd/", p.warm.link.Namespace.Fd())
		network.Devices = append(network.Devices, agentapi.Device{Address: vmm.TapAddress(0), Driver: "virtio_net", Interface: podnet.Interface{Name: "the spare link"}})
	}
	if err := p.bootMachine(ctx); err != nil {
		return err
	}
	// A burst that comes during a refill gets the processors. The file is there if any cgroup beside it has a weight.
	_ = os.WriteFile(filepath.Join(p.Group.Path, "../cpu.weight"), []byte("20"), 0)
	return p.stage("vf-driver", func() error {
		if _, err := call(ctx, p, agentapi.Warm, network); err != nil {
			return p.driverFailure(err)
		}
		return nil
	})
}

// Life ends when the guest fails.
func (w *Warm) Life() context.Context { return w.guest.life }

// Discard ends a guest that no pod has taken, and returns once all that it had is given back. w may be nil.
func (w *Warm) Discard() {
	if w != nil && w.guest != nil {
		w.guest.end(ErrStopped)
		w.guest.takeApart()
		w.guest = nil
	}
}

// giveTo leaves the guest's watchers as they are, since they end the life that is now the pod's.
func (w *Warm) giveTo(p *Pod) {
	g := w.guest
	w.guest = nil
	p.warm, p.memory, p.machine, p.agent, p.Share, p.life, p.end = g.warm, g.memory, g.machine, g.agent, g.Share, g.life, g.end
}

// claim stands in for boot.
//
//	admit ┬ grow ──────────────────────────┬ (Start returns; containers are created) ┬ workload
//	      ├ setup ─────────────────────────┘                                         │
//	      ├ (links) ─ (vf-driver) ─ network ─────────────────────────────────────────┤
//	      └ claim ───────────────────────────────────────────────────────────────────┘
func (p *Pod) claim(ctx context.Context, config *podconfig.Config) error {
	vf := p.grant.Devices[0]
	if err := errors.Join(p.found.CheckMAC(vf.Interface), p.Group.Create(p.grant.MemoryBytes)); err != nil {
		return fmt.Errorf("stage sandbox: %w", err)
	}
	growth := agentapi.Growth{AddedBytes: p.grant.MemoryBytes - p.memory.Size(), VCPUs: p.grant.VCPUs}
	identity, network := describe(config, p.grant, p.found)
	identity.Claim = &agentapi.Claim{Seed: agentapi.NewSeed(), AddedBytes: growth.AddedBytes}
	if vf.Rebind {
		network.Unbound = append(network.Unbound, vmm.GuestAddress(0))
	}
	if p.warm.link != nil && len(p.found.Links) == 0 {
		network.Unbound = append(network.Unbound, vmm.TapAddress(0))
	}

	moved, grown := make(chan struct{}), make(chan struct{})
	p.beside(moved, func() error { return p.stage("claim", p.moveToOwnGroup) })
	p.beside(grown, func() error { return p.grow(growth) })
	p.beside(p.networkReady, func() error {
		if err := p.mirrorSpareLink(); err != nil {
			return err
		}
		if err := p.startNetwork(network, nil); err != nil {
			return err
		}
		return await(p.life, moved)
	})
	if err := p.setUp(ctx, identity); err != nil {
		return err
	}
	return await(ctx, grown)
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *Pod) moveToOwnGroup() error {
	if err := p.warm.group.MoveTo(p.Group); err != nil {
		return p.rootCause(err)
	}
	return p.warm.group.Destroy(p.life)
}

func (p *Pod) mirrorSpareLink() error {
	defer p.warm.link.Close()
	if len(p.found.Links) == 0 {
		return nil
	}
	return p.stage("links", func() error { return p.warm.link.Mirror(p.found.Links[0], p.namespace) })
}

func (p *Pod) grow(growth agentapi.Growth) error {
	defer p.machine.CloseMonitor()
	ctx, cancel := p.bound(p.life, p.grant.StartTimeout)
	defer cancel()
	if growth.AddedBytes == 0 && growth.VCPUs == 1 {
		return p.findVCPUs(ctx)
	}
	return p.stage("grow", func() (err error) {
		if growth.AddedBytes > 0 {
			err = p.machine.GrowMemory(ctx, p.warm.spare, growth.AddedBytes)
		}
		if err == nil {
			err = errors.Join(p.machine.AddVCPUs(ctx, growth.VCPUs), p.findVCPUs(ctx))
		}
		if err == nil {
			_, err = call(ctx, p, agentapi.Grow, growth)
		}
		if err != nil {
			return fmt.Errorf("%w; the console ends with %q", p.rootCause(err), p.machine.Console)
		}
		return nil
	})
}
