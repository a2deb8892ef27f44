package pod

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"fastiov/packages/internal/agentapi"
)

// awaitArrival is the rest of the start of a pod whose guest will come from a stream. Its VF is open by now, and its memory
// is zeroed meanwhile, so neither holds the guest up later.
func (p *Pod) awaitArrival(ctx context.Context, filled <-chan struct{}) error {
	p.failedOver = true
	p.mayStand.Store(true)
	p.Share.SkipVolumes(p.Ticket.Guest.VolumesMade)
	go func() {
		defer p.Ticket.Close()
		p.Ticket.AwaitLapse()
		if p.IsArriving() {
			p.end(errors.New("its arrival was given up"))
		}
	}()
	if err := p.wireStandby(ctx); err != nil {
		return err
	}
	return awaitFill(ctx, filled)
}

// IsArriving is true until the guest runs.
func (p *Pod) IsArriving() bool { return p.Ticket != nil && !p.hasArrived.Load() }

// AwaitGuest returns at once, unless the guest is yet to arrive.
func (p *Pod) AwaitGuest(ctx context.Context) error {
	if p.Ticket == nil {
		return nil
	}
	return p.WaitNetwork(ctx)
}

// Receive reads the guest from a socket, and leaves it stopped.
func (p *Pod) Receive(ctx context.Context, socket string) error {
	stream, err := dialStream(socket)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := p.machine.Receive(p.life, ctx, stream); err != nil {
		return p.rootCause(err)
	}
	return nil
}

// Run lets the guest that has been received go on. After an error it has not run. Once it has, its source's copy is stale,
// and so no later failure ends the pod.
func (p *Pod) Run() error {
	if err := p.steps(step{"raising virtio-net's link", p.raiseStandby}, step{"resuming the guest", p.machine.Continue}); err != nil {
		p.end(err)
		return err
	}
	p.hasArrived.Store(true)
	p.mayStand.Store(false)
	p.Settle()
	go func() {
		defer close(p.networkReady)
		err := errors.Join(
			p.steps(step{"announcing the guest", p.machine.Announce}),
			p.steps(step{"calling the agent", p.greetArrival}),
			p.machine.ClearCores())
		if err != nil {
			slog.Warn("the guest has arrived, and is not up to date", "sandbox", p.ID, "error", err)
		}
	}()
	return nil
}

// greetArrival tries again, since the guest answers no call that comes before it has learnt its new vsock address.
func (p *Pod) greetArrival(ctx context.Context) error {
	for patience := 100 * time.Millisecond; ; patience *= 2 {
		attempt, cancel := context.WithTimeout(ctx, patience)
		_, err := agentapi.Arrive.Call(attempt, p.dial, agentapi.Arrival{Seed: agentapi.NewSeed(), Device: p.device()})
		if err == nil || ctx.Err() != nil || isComplaint(err) {
			cancel()
			return p.explain(ctx, err)
		}
		<-attempt.Done()
		cancel()
	}
}
