// Package pod runs one pod's guest, from its admission until everything has been given back.
package pod

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
	"fastiov/packages/shim/share"
)

// ErrStopped is why a pod ended, if it was asked to.
var ErrStopped = errors.New("the pod was stopped")

var errSilence = errors.New("the guest did not answer")

// Pod is a guest whose agent answers. Its network may still be on its way.
type Pod struct {
	ID        string
	LogFolder string
	Share     *share.Share
	Timeline  timeline.Record
	Group     *vmm.Group
	// Gone is closed once the pod has ended, and its processes and memory are gone.
	Gone chan struct{}
	// Ticket is set if the guest has come from another node, or from a checkpoint.
	Ticket *moving.Ticket

	bundle  string
	grant   nodeapi.Grant
	memory  *vmm.Memory
	machine *vmm.Machine
	// warm is set of a guest that waits for a pod, and stays set when it has one.
	warm  *warmth
	agent *rpc.Pool
	// namespace is the path of the pod's network on the host, and found is what other plugins have put there.
	namespace string
	found     links.Found
	// vfioNodes is set once networkReady is closed.
	vfioNodes []agentapi.DeviceNode
	pinning   pinning
	motion
	// mayStand is set while the guest may be stopped for a move, and so does not hang.
	mayStand atomic.Bool
	// template is what the guest is a copy of, or nil if it booted.
	template *template.Template
	clock    startClock
	// life ends with the first failure, or with Stop. Its cause is what every later call reports.
	life context.Context
	end  context.CancelCauseFunc
	// background counts the work that must have ended before the pod is taken apart.
	background sync.WaitGroup
	// networkReady is closed once a workload may run.
	networkReady chan struct{}
	// running is closed once one does.
	running chan struct{}
	settled sync.Once
}

// VMMPID returns the process id of QEMU.
func (p *Pod) VMMPID() int { return p.machine.PID }

// CallTimeout is how long the guest may take over a request.
func (p *Pod) CallTimeout() time.Duration { return p.grant.CallTimeout }

// Cause returns why the pod ended, or nil while it lives.
func (p *Pod) Cause() error { return context.Cause(p.life) }

// Fail ends the pod, for a reason.
func (p *Pod) Fail(cause error) { p.end(cause) }

// Stop ends the pod, and waits until it is Gone.
func (p *Pod) Stop(ctx context.Context) error {
	p.end(ErrStopped)
	select {
	case <-p.Gone:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the guest to end: %w", context.Cause(ctx))
	}
}

// WaitNetwork returns once the pod's network works, or with the reason why it never will.
func (p *Pod) WaitNetwork(ctx context.Context) error {
	select {
	case <-p.networkReady:
		return nil
	case <-p.life.Done():
		return p.Cause()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// HadNetwork says whether the pod got as far as a working network.
func (p *Pod) HadNetwork() bool {
	select {
	case <-p.networkReady:
		return true
	default:
		return false
	}
}

// takeApart runs once for every pod that was admitted, however far its start got.
func (p *Pod) takeApart() {
	defer close(p.Gone)
	<-p.life.Done()
	if cause := p.Cause(); !errors.Is(cause, ErrStopped) {
		slog.Error("the pod has failed", "sandbox", p.ID, "error", cause)
	}
	p.background.Wait()
	p.agent.Close()
	ctx, cancel := context.WithTimeout(context.Background(), p.grant.CallTimeout)
	defer cancel()
	var err error
	for _, device := range p.grant.Devices {
		if p.machine != nil && p.machine.FoundUnreset(device.Address) {
			request := nodeapi.QuarantineRequest{Address: device.Address, Reason: "its function-level reset failed"}
			_, failure := nodeapi.Quarantine.Call(ctx, nodeapi.Dial, request)
			err = errors.Join(err, failure)
		}
	}
	if err = errors.Join(err, p.memory.Close()); p.warm != nil {
		err = errors.Join(err, p.warm.close(ctx))
	}
	if err = errors.Join(err, release(ctx, p.ID, p.bundle, p.Group)); err != nil {
		slog.Error("the pod was not wholly taken apart", "sandbox", p.ID, "error", err)
	}
}

// CleanUp ends whatever runs for the sandbox of a bundle, and returns its memory to the node.
// It needs no shim, and does nothing for a container's bundle or one that is already clean.
func CleanUp(ctx context.Context, id, bundle string) error {
	path, err := os.Readlink(filepath.Join(bundle, handover.GroupLink))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return release(ctx, id, bundle, &vmm.Group{Path: path})
}

func release(ctx context.Context, id, bundle string, group *vmm.Group) error {
	if err := group.Destroy(ctx); err != nil {
		return err
	}
	if _, err := nodeapi.Leave.Call(ctx, nodeapi.Dial, nodeapi.LeaveRequest{SandboxID: id}); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(moving.Socket(id)), os.RemoveAll(filepath.Join(bundle, handover.GroupLink)))
}

// bound returns a context that also ends with the pod, and after a timeout. It sets no deadline,
// since a socket could report that before the context had its cause.
func (p *Pod) bound(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel, _ := p.boundByTimer(parent, timeout)
	return ctx, cancel
}

func (p *Pod) boundByTimer(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc, *time.Timer) {
	ctx, cancel := context.WithCancelCause(parent)
	unlink := context.AfterFunc(p.life, func() { cancel(p.Cause()) })
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w within %s", errSilence, timeout)) })
	return ctx, func() {
		unlink()
		timer.Stop()
		cancel(nil)
	}, timer
}
