package daemon

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/queue"
)

// limits is what the queue runs with, and why.
type limits struct {
	inForce nodeapi.LimitsInForce
	// trial identifies the call whose limits are on trial, and is nil without one.
	trial *nodeapi.Limits
}

// handleLimits adds the calls of this file.
func (d *Daemon) handleLimits(s rpc.Server) {
	nodeapi.EnterStage.Handle(s, noReply(d.EnterStage))
	nodeapi.TryLimits.Handle(s, d.TryLimits)
	nodeapi.LoadLimits.Handle(s, func(context.Context, rpc.Empty) (nodeapi.LimitsInForce, error) { return d.LoadLimits(), nil })
}

// EnterStage implements nodeapi.EnterStage.
func (d *Daemon) EnterStage(ctx context.Context, in nodeapi.StageRequest) error {
	if later := nodeapi.Stages[2:]; !slices.Contains(later, in.Stage) {
		return rpc.Errorf(nodeapi.CodeInvalid, "there is no stage %.40q to enter; accepted: %q", in.Stage, later)
	}
	// The next daemon would know of no turn, and so let the pod go too.
	if err := d.starts.Enter(ctx, in.SandboxID, in.Stage); !errors.Is(err, queue.ErrClosed) {
		return err
	}
	return nil
}

// TryLimits implements nodeapi.TryLimits. As a trial ends with its connection, a tuner that is killed leaves none behind.
func (d *Daemon) TryLimits(in nodeapi.Limits) (func(io.ReadWriter), error) {
	if err := in.Check(); err != nil {
		return nil, rpc.Errorf(nodeapi.CodeInvalid, "%v", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limits.trial = &in
	d.applyLimits()
	return func(caller io.ReadWriter) {
		hungUp := make(chan struct{})
		go func() {
			_, _ = io.Copy(io.Discard, caller)
			close(hungUp)
		}()
		select {
		case <-hungUp:
		case <-d.starts.Closed():
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.limits.trial == &in {
			d.limits.trial = nil
			d.applyLimits()
		}
	}, nil
}

// LoadLimits implements nodeapi.LoadLimits.
func (d *Daemon) LoadLimits() nodeapi.LimitsInForce {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limits.trial = nil
	d.applyLimits()
	return d.limits.inForce
}

// applyLimits puts node.toml's own limits over the rest. mu is held.
func (d *Daemon) applyLimits() {
	admission := d.opts.Config.Admission
	rest := nodeapi.LimitsInForce{Source: cmp.Or(admission.Rest, nodeapi.LimitsDefault)}
	switch {
	case d.limits.trial != nil:
		rest.Limits, rest.Source = *d.limits.trial, nodeapi.LimitsOnTrial
	case admission.Rest == nodeapi.LimitsNone:
		rest.Starts = nodeapi.MaxLimit
	case admission.TakesTuned():
		var err error
		if rest.Limits, err = d.opts.Tuned.Load(d.opts.CPUs); err != nil {
			slog.Warn("the default limits are in force", "error", err)
			rest.Problem = err.Error()
		} else if rest.Starts > 0 {
			rest.Source = nodeapi.LimitsTuned
		}
	}
	// By default one pod starts for each CPU. A start has several processes, which fill each other's waits.
	// More starts only evict each other from the caches, and make the whole burst longer.
	rest.Limits = admission.Own.Or(rest.Limits).Or(nodeapi.Limits{Starts: d.opts.CPUs}).Binding()
	d.limits.inForce = rest
	d.starts.SetLimits(rest.Limits)
	d.announce()
}
