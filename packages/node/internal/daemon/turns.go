package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/queue"
)

// AwaitTurn implements nodeapi.AwaitTurn.
func (d *Daemon) AwaitTurn(ctx context.Context, in nodeapi.TurnRequest) error {
	if err := checkID(in.SandboxID); err != nil {
		return err
	}
	if must, err := d.mustQueue(in.LeaseRequest); !must {
		return err
	}
	err := d.starts.Wait(ctx, in.SandboxID, in.Since)
	if errors.Is(err, queue.ErrClosed) {
		return rpc.Errorf(nodeapi.CodeAskAgain, "the node daemon is restarting")
	}
	return err
}

// mustQueue is false for a sandbox's further interfaces, and for one that would wait only to be refused.
func (d *Daemon) mustQueue(in nodeapi.LeaseRequest) (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.leasesOf(in.SandboxID)) > 0 {
		return false, nil
	}
	if d.starts.HasRoom() || in.NoDevice || mayFallBack(in) {
		return true, nil
	}
	// Only kubelet knows whether such a pool has a device for this pod.
	if d.opts.Allocations != nil && d.hasSpecialPools() {
		return true, nil
	}
	d.refresh()
	if _, lack := d.choose(in, nil); lack != nil && !lack.passes {
		slog.Warn("lease refused", "sandbox", in.SandboxID, "error", lack.err)
		return false, lack.err
	}
	return true, nil
}

// awaitShim ends a turn early if no guest follows. In a cluster, a pod of runc can name one of our networks.
func (d *Daemon) awaitShim(sandboxID string) {
	if d.opts.Allocations == nil {
		return
	}
	time.AfterFunc(d.opts.Config.Timeouts.Start/20, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.guests[sandboxID] != nil {
			return
		}
		d.starts.End(sandboxID)
		if slices.ContainsFunc(d.leasesOf(sandboxID), func(l *lease) bool { return !l.DeviceFiles }) {
			slog.Warn("a pod is on a network of VFs, and has no guest of ours: under runc that link carries nothing, so set runtimeClassName", "sandbox", sandboxID)
		}
	})
}

// EndTurn implements nodeapi.EndTurn.
func (d *Daemon) EndTurn(_ context.Context, in nodeapi.EndTurnRequest) error {
	d.starts.End(in.SandboxID)
	return nil
}
