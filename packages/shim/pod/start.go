package pod

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
	"fastiov/packages/shim/podconfig"
)

// Start boots a pod's guest. After a failure, everything has been given back.
//
//	admit ┬ virtiofsd, vmm ┬ boot ┬ setup ─ (Start returns; containers are created) ┬ workload
//	      ├ template ──────┘      │                                                 │
//	      └ fill ─────────────────┴ dma-map ─ vf-driver ─ network ──────────────────┘
//
// A guest whose memory is mapped on demand has no fill and no dma-map.
// If the shim has a warm guest, that becomes the pod's, or ends.
func Start(ctx context.Context, id, bundle string, config *podconfig.Config, warm *Warm) (*Pod, error) {
	defer warm.Discard()
	if config.Dedicated {
		// Its vCPUs never sleep, so a pod's CPU quota would run out, and stop them.
		config.CgroupParent = ""
	}
	groupPath, err := vmm.GroupPath(config.CgroupParent, id)
	if err != nil {
		return nil, err
	}
	if err := os.Symlink(groupPath, filepath.Join(bundle, handover.GroupLink)); err != nil {
		return nil, err
	}
	p := newPod(id, bundle, timeline.Of(id))
	p.LogFolder, p.namespace = config.LogFolder, config.NetworkNamespace
	endSandbox := p.Timeline.Begin("sandbox")

	if err := p.stage("admit", func() error { return p.admit(ctx, groupPath, config, warm) }); err != nil {
		endSandbox()
		return nil, err
	}
	if p.grant.Debug {
		slog.SetLogLoggerLevel(slog.LevelDebug)
	}
	p.Group = &vmm.Group{Path: groupPath, NUMANode: p.grant.NUMANode}
	first, begin := nodeapi.StageVMM, p.boot
	if p.grant.Warm {
		warm.giveTo(p)
		first, begin = nodeapi.StageSetup, p.claim
	} else {
		p.takeLongTurns()
	}
	if p.Ticket != nil {
		p.grant.HugePages = p.Ticket.Guest.HugePages
	}

	p.background.Add(1)
	go p.takeApart()
	bootCtx, cancel := p.boundStart(ctx)
	defer cancel()
	if err = p.enterStage(bootCtx, nodeapi.Dial, first); err == nil {
		err = begin(bootCtx, config)
	}
	if err == nil {
		err = p.enterStage(bootCtx, nodeapi.Dial, nodeapi.StageCreate)
	}
	if err != nil {
		p.end(err)
	}
	// Before the pod can leave, or the daemon would find a timeline that has outlived it.
	endSandbox()
	p.background.Done()
	if err != nil {
		<-p.Gone
		return nil, err
	}
	go func() {
		p.endTurn(p.clock.began)
		p.forwardPorts()
	}()
	if p.warm == nil {
		go p.takePulse(p.machine.Console)
	}
	return p, nil
}

func newPod(id, bundle string, record timeline.Record) *Pod {
	p := &Pod{ID: id, Timeline: record, bundle: bundle, Gone: make(chan struct{}), networkReady: make(chan struct{}), running: make(chan struct{})}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.agent = rpc.NewPool(p.dial)
	return p
}

func (p *Pod) admit(ctx context.Context, groupPath string, config *podconfig.Config, warm *Warm) (err error) {
	if p.namespace != "" {
		if p.found, err = links.Find(p.namespace, p.ID); err != nil {
			return err
		}
	}
	request := admitRequest(p.ID, groupPath, config)
	if request.Dedicated = config.Dedicated; config.Dedicated {
		if p.Ticket, err = moving.LocalDesk.Find(config.Namespace + "/" + config.Name); err != nil {
			return err
		}
		if p.Ticket != nil {
			request.Shape = &p.Ticket.Guest.Shape
		}
	}
	request.SeveralLinks = len(p.found.Links) > 1
	if request.HasLinks = len(p.found.Links) > 0; request.HasLinks {
		// A pod that has met our CNI plugin has its turn already.
		turn := nodeapi.LeaseRequest{Attachment: nodeapi.Attachment{SandboxID: p.ID}, NoDevice: true}
		if err := nodeapi.Queue(ctx, nodeapi.Dial, nodeapi.TurnRequest{LeaseRequest: turn, Since: timeline.Now()}); err != nil {
			return err
		}
	}
	p.grant, err = nodeapi.Admit.Call(ctx, nodeapi.Dial, request)
	if !p.grant.Warm {
		warm.Discard()
	}
	if rpc.Code(err) == nodeapi.CodeUnfit {
		p.grant, err = nodeapi.Admit.Call(ctx, nodeapi.Dial, request)
	}
	if request.HasLinks && ctx.Err() != nil {
		// The daemon may know of nothing but the turn. If this fails too, that lapses.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = nodeapi.EndTurn.Call(ctx, nodeapi.Dial, nodeapi.EndTurnRequest{SandboxID: p.ID})
	}
	return err
}

// awaitTurnsEnd lets the first workload start before another pod competes with it. An image may take minutes to pull,
// so it waits no longer for that than the start has taken so far. It returns false if the pod ends.
func (p *Pod) awaitTurnsEnd(admitted time.Time) bool {
	if p.Ticket != nil {
		return true
	}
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
	// It has all its memory before it has any workload.
	case p.isDedicated():
		return vmm.MapLater
	// With no device nothing is pinned, and each page can wait until the guest touches it.
	case len(p.grant.Devices) == 0 || !fast.DecoupledZeroing:
		return vmm.MapAtLaunch
	// A driver in a container does not ask for its pages.
	case fast.MapOnDemand && !p.grant.VFIO:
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
	if err := p.bootMachine(ctx); err != nil {
		return err
	}
	if p.Ticket != nil {
		return p.awaitArrival(ctx, filled)
	}
	if err := p.enterStage(ctx, nodeapi.Dial, nodeapi.StageSetup); err != nil {
		return err
	}

	identity, network := describe(config, p.grant, p.found)
	network.Devices = p.withStandby(network.Devices)
	p.beside(p.networkReady, func() error { return p.startNetwork(network, filled) })
	return p.setUp(ctx, identity)
}

func (p *Pod) setUp(ctx context.Context, identity agentapi.Pod) error {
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
