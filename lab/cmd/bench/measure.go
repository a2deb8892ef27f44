package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

// measurement is one burst, from an idle node to an idle node.
type measurement struct {
	trial
	// Flushes is how often the emulator dropped its translations while pods were starting.
	Flushes int `json:"emulator_flushes"`
	// Steal is the part of this machine's processor time that its hypervisor gave to others meanwhile.
	Steal       float64         `json:"steal"`
	Round       int             `json:"round"`
	Started     int             `json:"started"`
	CPUSeconds  float64         `json:"cpu_s"`
	OverheadMiB float64         `json:"overhead_mib"`
	Samples     []burst.Sample  `json:"samples"`
	Timelines   []node.Timeline `json:"timelines"`
}

// run interleaves the trials, so that a drift in the machine's speed reaches all alike.
// Each round begins with another, or a stall that recurs once a round would always hit the same.
func (e experiment) run(ctx context.Context, open opener, modelPath string) (all []measurement, _ machineFacts, err error) {
	s, err := open(ctx, e)
	if err != nil {
		return nil, machineFacts{}, err
	}
	defer func() {
		if err != nil && s.logTail != nil {
			err = fmt.Errorf("%w%s", err, s.logTail())
		}
		err = errors.Join(err, s.close(context.WithoutCancel(ctx)))
	}()
	bench := bench{site: s}
	stop, err := bench.serve(ctx, e.trials, modelPath)
	defer stop()
	if err != nil {
		return nil, s.facts, err
	}
	trials, err := bench.warmUp(ctx, e.trials)
	if err != nil {
		return nil, s.facts, err
	}
	for round := 1; round <= e.rounds; round++ {
		for turn := range trials {
			t := trials[(turn+round-1)%len(trials)]
			t.Experiment = e.name
			m, err := bench.measure(ctx, t)
			if err != nil {
				return all, s.facts, errors.Join(fmt.Errorf("%s: %w", t.Variant, err), node.Failures(m.Samples))
			}
			m.Round = round
			all = append(all, m)
			own := summariseTrial(t, []measurement{m})
			fmt.Printf("Round %d of %d, %-12s %s: mean ready_s %.2f, steal %.0f%%  %s\n",
				round, e.rounds, t.Variant, t.load, own.Ready.Mean, 100*m.Steal, own.remark())
			if err := node.Failures(m.Samples); err != nil {
				fmt.Println(err)
			}
		}
	}
	return all, s.facts, nil
}

// bench is a site, the settings that it was last given, and the right result of each function.
type bench struct {
	*site
	applied *node.Settings
	answers map[string]string
}

// warmUp has the templates made and the caches filled, and returns the trials that this site can run.
func (b *bench) warmUp(ctx context.Context, wanted []trial) (trials []trial, _ error) {
	if err := b.become(ctx, variant{}); err != nil {
		return nil, err
	}
	var sizes []int
	for _, t := range wanted {
		room, err := b.room(ctx, t.MemoryMiB)
		switch {
		case err != nil:
			return nil, err
		case room < t.Pods:
			return nil, fmt.Errorf("the node has VFs and huge pages for %d pods of %d MiB, and needs them for %d", room, t.MemoryMiB, t.Pods)
		case variants[t.Variant].needsLab() && !b.isLab:
			fmt.Printf("Leaving out %s, which needs the lab's extension\n", t.Variant)
			continue
		}
		if trials = append(trials, t); slices.Contains(sizes, t.MemoryMiB) {
			continue
		}
		sizes = append(sizes, t.MemoryMiB)
		fmt.Printf("Warming up with pods of %d MiB\n", t.MemoryMiB)
		for _, pods := range []int{1, min(room, 4)} {
			if err := b.untimedBurst(ctx, "fastiov", pods, t.MemoryMiB); err != nil {
				return nil, err
			}
		}
	}
	return trials, b.dropTranslations(ctx)
}

func (b *bench) untimedBurst(ctx context.Context, variant string, pods, memoryMiB int) error {
	samples, err := b.Burst(ctx, b.request(trial{Variant: variant, load: load{Pods: pods, MemoryMiB: memoryMiB}}))
	return errors.Join(err, node.Failures(samples), b.RemovePods(ctx), b.WaitIdle(ctx))
}

// become gives the node a variant's settings and network.
func (b *bench) become(ctx context.Context, v variant) error {
	keys, before := map[string]any{}, []any{}
	if v.noNetwork {
		keys["device"] = "none"
	}
	if v.rebind {
		before = append(before, map[string]any{"type": "rebind"})
	}
	if err := b.SetNetwork(ctx, keys, before...); err != nil {
		return err
	}
	if v.settings.HugePages = b.hugePages; b.applied != nil && *b.applied == v.settings {
		return nil
	}
	b.applied = &v.settings
	return b.Apply(ctx, v.settings)
}

func (b *bench) measure(ctx context.Context, t trial) (m measurement, err error) {
	v, request := variants[t.Variant], b.request(t)
	m.trial, m.Started = t, t.Pods*(1+request.Replacements)
	if err := errors.Join(b.rewarm(ctx, t), b.become(ctx, v), b.preparePages(ctx, t)); err != nil {
		return m, err
	}
	if v.rebind {
		if err := b.giveVFsTo(ctx, "igbvf"); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, b.giveVFsTo(ctx, "vfio-pci")) }()
	}
	before, err := b.readUsage(ctx)
	if err != nil {
		return m, err
	}
	flushed, err := b.countFlushes(ctx)
	if err != nil {
		return m, err
	}
	// From here on fastiovd has what idle time a churning node leaves it.
	if t.Pages == churn && !v.settings.EagerZeroing {
		if err := b.resumeZeroing(ctx); err != nil {
			return m, err
		}
	}
	began := readTicks()
	if m.Samples, err = b.Burst(ctx, request); err != nil {
		return m, err
	}
	m.Steal = readTicks().stolenSince(began)
	if m.Flushes, err = b.countFlushes(ctx); err != nil {
		return m, err
	}
	m.Flushes -= flushed
	checkAnswers(m.Samples, b.answers[t.Workload])
	loaded, err := b.readUsage(ctx)
	if err != nil {
		return m, err
	}
	if m.Timelines, err = b.Timelines(ctx); err != nil {
		return m, err
	}
	if err := errors.Join(b.checkDevices(ctx, v), b.checkTemplates(ctx, m, v), b.RemovePods(ctx), b.dropTranslations(ctx), b.WaitIdle(ctx)); err != nil {
		return m, err
	}
	after, err := b.readUsage(ctx)
	m.CPUSeconds, m.OverheadMiB = after.cpuSeconds-before.cpuSeconds, before.availableMiB-loaded.availableMiB
	return m, err
}
