package pod

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/handover"
	"fastiov/packages/shim/podconfig"
)

// Start boots a pod's guest. After a failure, everything has been given back.
//
//	admit ┬ virtiofsd, vmm ┬ boot ┬ setup ─ (Start returns; containers are created) ┬ workload
//	      ├ template ──────┘      │                                                 │
//	      └ fill ─────────────────┴ dma-map ─ vf-driver ─ network ──────────────────┘
//
// A guest whose memory is mapped on demand has no fill and no dma-map.
func Start(ctx context.Context, id, bundle string, config *podconfig.Config) (*Pod, error) {
	groupPath, err := vmm.GroupPath(config.CgroupParent, id)
	if err != nil {
		return nil, err
	}
	if err := os.Symlink(groupPath, filepath.Join(bundle, handover.GroupLink)); err != nil {
		return nil, err
	}
	p := &Pod{
		ID: id, LogFolder: config.LogFolder, Timeline: timeline.Of(id), bundle: bundle,
		Gone: make(chan struct{}), networkReady: make(chan struct{}), running: make(chan struct{}),
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.agent = rpc.NewPool(p.dial)
	defer p.Timeline.Begin("sandbox")()

	err = p.stage("admit", func() (err error) {
		p.grant, err = nodeapi.Admit.Call(ctx, nodeapi.Dial, admitRequest(id, config))
		return err
	})
	if err != nil {
		return nil, err
	}
	admitted := time.Now()
	p.Group = &vmm.Group{Path: groupPath, NUMANode: p.grant.NUMANode}
	p.takeLongTurns()

	p.background.Add(1)
	go p.takeApart()
	bootCtx, cancel := p.bound(ctx, p.grant.StartTimeout)
	defer cancel()
	err = p.boot(bootCtx, config)
	if err != nil {
		p.end(err)
	}
	p.background.Done()
	if err != nil {
		<-p.Gone
		return nil, err
	}
	go p.endTurn(admitted)
	go p.takePulse(p.machine.Console)
	return p, nil
}

// awaitTurnsEnd lets the first workload start before another pod competes with it. An image may take minutes to pull,
// so it waits no longer for that than the start has taken so far. It returns false if the pod ends.
func (p *Pod) awaitTurnsEnd(admitted time.Time) bool {
	if p.WaitNetwork(p.life) != nil {
		return false
	}
	select {
	case <-p.running:
	case <-time.After(time.Since(admitted)):
	case <-p.life.Done():
		return false
	}
	return true
}

// endTurn leaves out a pod that fails, which ends its turn as it leaves.
func (p *Pod) endTurn(admitted time.Time) {
	if !p.awaitTurnsEnd(admitted) {
		return
	}
	if _, err := nodeapi.EndTurn.Call(p.life, nodeapi.Dial, nodeapi.EndTurnRequest{SandboxID: p.ID}); err != nil && p.Cause() == nil {
		slog.Warn("the pod keeps its turn until that lapses", "sandbox", p.ID, "error", err)
	}
}

func (p *Pod) dmaMap() vmm.DMAMap {
	switch fast := p.grant.FastPath; {
	// With no device nothing is pinned, and each page can wait until the guest touches it.
	case len(p.grant.Devices) == 0 || !fast.DecoupledZeroing:
		return vmm.MapAtLaunch
	case fast.MapOnDemand:
		return vmm.MapOnDemand
	}
	return vmm.MapLater
}

// stage records a step of the start, and puts its name to its failure.
func (p *Pod) stage(name string, work func() error) error {
	defer p.Timeline.Begin(name)()
	if err := work(); err != nil {
		return fmt.Errorf("stage %s: %w", name, err)
	}
	return nil
}

// beside runs work next to the rest of the start, and closes done if it succeeds. A failure ends the pod.
func (p *Pod) beside(done chan struct{}, work func() error) {
	p.background.Go(func() {
		if err := work(); err != nil {
			p.end(err)
			return
		}
		close(done)
	})
}

func (p *Pod) boot(ctx context.Context, config *podconfig.Config) (err error) {
	if p.memory, err = vmm.NewMemory(p.grant.MemoryBytes); err != nil {
		return fmt.Errorf("stage sandbox: %w", err)
	}
	var filled chan struct{}
	if p.dmaMap() == vmm.MapLater {
		// The fill keeps one processor in system calls.
		runtime.GOMAXPROCS(2)
		filled = make(chan struct{})
		p.beside(filled, func() error {
			return p.stage("fill", func() error { return p.memory.Fill(p.life, p.grant.NUMANode) })
		})
	}
	if err := p.bootMachine(ctx, config.NetworkNamespace); err != nil {
		return err
	}

	identity, network := describe(config, p.grant.Devices)
	p.beside(p.networkReady, func() error { return p.startNetwork(network, filled) })
	if !p.grant.FastPath.AsyncDriver {
		if err := p.WaitNetwork(ctx); err != nil {
			return err
		}
	}
	return p.stage("setup", func() error {
		_, err := Call(ctx, p, agentapi.Setup, identity)
		return err
	})
}

// startNetwork makes the deferred DMA map, if filled is set, and then brings the devices up.
//
// The map waits for the agent as well as for the fill. The firmware rearranges low memory several
// times, and QEMU would unpin and pin all of RAM for each.
func (p *Pod) startNetwork(network agentapi.Network, filled <-chan struct{}) error {
	if len(network.Devices) == 0 {
		return nil
	}
	ctx, cancel := p.bound(p.life, p.grant.StartTimeout)
	defer cancel()
	if filled != nil {
		select {
		case <-filled:
		case <-ctx.Done():
			return fmt.Errorf("stage fill: %w", context.Cause(ctx))
		}
		err := p.stage("dma-map", func() error { return p.machine.MapForDMA(ctx) })
		if p.machine.CloseMonitor(); err != nil {
			return err
		}
	}
	err := p.stage("vf-driver", func() error {
		if _, err := call(ctx, p, agentapi.LoadDrivers, network); err != nil {
			_, fromAgent := errors.AsType[*rpc.Error](err)
			if err = fmt.Errorf("%w; the console ends with %q", err, p.machine.Console); fromAgent {
				// A copy finds its devices late, and sets them up without the firmware.
				return p.blameTemplate(err)
			}
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.stage("network", func() error {
		_, err := call(ctx, p, agentapi.ConfigureNetwork, network)
		if errors.Is(err, errSilence) {
			return fmt.Errorf("%w, as happens if a VF gets no carrier: check its PF's link; the console ends with %q", err, p.machine.Console)
		}
		return err
	})
}
