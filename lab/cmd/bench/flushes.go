package main

import (
	"context"
	"errors"
	"fmt"

	"fastiov/lab/node"
)

// TCG runs out of room every 30 pods or so, and drops all the code that it has translated.
// Whichever variant comes next would pay seconds for translating the node's programs again.

func (b *bench) newFlushes(ctx context.Context) (int, error) {
	if b.flushes == nil {
		return 0, nil
	}
	count, err := b.flushes(ctx)
	return count - b.flushed, err
}

// rewarm starts and removes one pod, if there has been a flush.
func (b *bench) rewarm(ctx context.Context, memoryMiB int) error {
	count, err := b.newFlushes(ctx)
	if err != nil || count == 0 {
		return err
	}
	b.flushed += count
	return errors.Join(b.become(ctx, variant{}), b.untimedBurst(ctx, 1, memoryMiB))
}

// measureUndisturbed repeats a short burst once if a flush fell into it, however long it took. Longer bursts can't avoid them.
func (b *bench) measureUndisturbed(ctx context.Context, t trial) (measurement, error) {
	m, err := b.measure(ctx, t)
	if err != nil || m.Flushes == 0 || t.Pods > halfBurst.Pods || t.isMeter() || node.Failures(m.Samples) != nil {
		return m, err
	}
	fmt.Printf("The emulator dropped its translations, so this is repeated: %s %s: mean ready_s %.2f\n",
		t.Variant, t.load, summariseTrial(t, []measurement{m}).Ready.Mean)
	return b.measure(ctx, t)
}
