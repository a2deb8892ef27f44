package main

import (
	"context"
)

// translator is an emulator that keeps the code it has translated. TCG runs out of room every 30 pods or so, and drops it all.
// Whichever burst that hit would pay seconds for translating the node's programs again, so the benchmark drops it between bursts.
type translator interface {
	DropTranslations(ctx context.Context) error
	TranslationFlushes(ctx context.Context) (int, error)
}

func (s *site) dropTranslations(ctx context.Context) error {
	if s.translator == nil {
		return nil
	}
	return s.translator.DropTranslations(ctx)
}

func (s *site) countFlushes(ctx context.Context) (int, error) {
	if s.translator == nil {
		return 0, nil
	}
	return s.translator.TranslationFlushes(ctx)
}

// rewarm has a variant's start translated again, by two untimed pods or the trial's one.
func (b *bench) rewarm(ctx context.Context, t trial) error {
	if b.translator == nil {
		return nil
	}
	v := variants[t.Variant]
	// The VFs are not with their host driver yet.
	v.rebind = false
	t.Pods = min(t.Pods, 2)
	if err := b.become(ctx, v, t.load); err != nil {
		return err
	}
	return b.untimedBurst(ctx, t.Variant, t.Pods, t.MemoryMiB)
}
