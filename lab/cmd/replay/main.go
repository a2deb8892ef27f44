// replay sends a seeded trace of bursts to a lab node in real time, and says what its warm pool made of them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"fastiov/lab/demand"
	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const (
	podMiB = 64
	// watchEvery is seldom, as each look at the pool takes processor time from its refill.
	watchEvery = 10 * time.Second
)

func main() {
	seed := flag.Uint64("seed", 1001, "the trace's seed; the forecast was tuned on those below 1000")
	span := flag.Duration("for", time.Hour, "how much of the trace to replay")
	maxGuests := flag.Int("max-guests", 42, "the pool's bound")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *seed, *span, *maxGuests)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, seed uint64, span time.Duration, maxGuests int) (err error) {
	if span > 24*time.Hour || maxGuests < 1 || maxGuests > 200 || flag.NArg() > 0 {
		return errors.New("--for takes up to 24h, --max-guests 1 to 200, and there are no arguments")
	}
	trace := demand.NewTrace(seed, span)
	if len(trace.Bursts) == 0 {
		return fmt.Errorf("the trace %d has no pod in its first %s", seed, span)
	}
	places := maxGuests
	for _, b := range trace.Bursts {
		places = max(places, b.Pods)
	}
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	options := machine.Sized(places, places, places*podMiB)
	options.Config = fmt.Appendf(options.Config, "[warm]\nmax_guests = %d\nmemory = '%dMiB'\nmax_vcpus = 1\n", maxGuests, podMiB)
	if err := lab.Up(ctx, options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Down(context.WithoutCancel(ctx))) }()
	r := replay{Node: node.Node{Shell: lab}}
	if err := r.play(ctx, trace); err != nil {
		return err
	}
	ours := demand.Outcome{Pods: r.pods, Warm: r.pool.Hits, MeanGuests: r.guestSeconds / r.lastLook.Seconds()}
	fixed := trace.FixedMatch(ours.Warm)
	fmt.Printf("\n%d of %d pods were warm: %.0f%%.\nThe pool held %.1f guests on average: %.2fx the %.1f of a simulated fixed pool that does as well.\n",
		ours.Warm, ours.Pods, ours.PercentWarm(), ours.MeanGuests, ours.MeanGuests/fixed.MeanGuests, fixed.MeanGuests)
	return nil
}

type replay struct {
	node.Node
	began        time.Time
	lastLook     time.Duration
	pool         node.WarmPool
	pods         int
	guestSeconds float64
}

// play removes each burst once it is ready. One that is due meanwhile comes late.
func (r *replay) play(ctx context.Context, trace demand.Trace) error {
	r.began = time.Now()
	for _, b := range trace.Bursts {
		if err := r.watch(ctx, b.At); err != nil {
			return err
		}
		before, late := r.pool, time.Since(r.began)-b.At
		samples, err := r.Burst(ctx, burst.Request{Pods: b.Pods, MemoryMiB: podMiB, Script: node.PingPeer})
		if err = errors.Join(err, node.Failures(samples), r.RemovePods(ctx), r.look(ctx)); err != nil {
			return err
		}
		r.pods += b.Pods
		fmt.Printf("%8s, %2.0f s late: %2d of %2d pods were warm, from %2d guests; %2d are wanted\n",
			b.At.Round(time.Second), late.Seconds(), r.pool.Hits-before.Hits, b.Pods, before.Ready, r.pool.Wanted)
	}
	return r.watch(ctx, trace.Span)
}

func (r *replay) watch(ctx context.Context, until time.Duration) error {
	for left := until - time.Since(r.began); left > 0; left = until - time.Since(r.began) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(left, watchEvery)):
		}
		if err := r.look(ctx); err != nil {
			return err
		}
	}
	return nil
}

// look counts the guests that boot too, as they hold their memory.
func (r *replay) look(ctx context.Context) error {
	pool, err := r.WarmPool(ctx)
	now := time.Since(r.began)
	r.guestSeconds += float64(pool.Ready+pool.Booting+r.pool.Ready+r.pool.Booting) / 2 * (now - r.lastLook).Seconds()
	r.pool, r.lastLook = pool, now
	return err
}
