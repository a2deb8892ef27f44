package pod

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

// startClock is a start's timeout, which stands still while the pod waits for a stage.
type startClock struct {
	timer *time.Timer
	// began moves on by the length of each wait.
	began time.Time
}

// boundStart is bound for the start's own timeout.
func (p *Pod) boundStart(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	p.clock.began = time.Now()
	ctx, cancel, p.clock.timer = p.boundByTimer(parent, p.grant.StartTimeout)
	return ctx, cancel
}

// enterStage waits for room in a stage. It calls the daemon only if a limit needs that.
func (p *Pod) enterStage(ctx context.Context, dial rpc.Dialer, stage nodeapi.Stage) error {
	if !slices.Contains(p.grant.Stages, stage) {
		return nil
	}
	defer p.Timeline.Begin("wait-" + string(stage))()
	used := time.Since(p.clock.began)
	p.clock.timer.Stop()
	_, err := nodeapi.EnterStage.Call(ctx, dial, nodeapi.StageRequest{SandboxID: p.ID, Stage: stage})
	p.clock.began = time.Now().Add(-used)
	p.clock.timer.Reset(p.grant.StartTimeout - used)
	if ctx.Err() != nil {
		return fmt.Errorf("stage wait-%s: %w", stage, context.Cause(ctx))
	}
	if err != nil {
		// The daemon has died, and the next knows of no turn.
		slog.Warn("the pod enters a stage unasked", "sandbox", p.ID, "stage", stage, "error", err)
	}
	return nil
}
