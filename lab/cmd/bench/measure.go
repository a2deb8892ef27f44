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
	Limits      stageLimits     `json:"limits"`
	Pool        poolCost        `json:"pool,omitzero"`
	Forwarding  forwarding      `json:"forwarding,omitzero"`
	Round       int             `json:"round"`
	Started     int             `json:"started"`
	CPUSeconds  float64         `json:"cpu_s"`
	OverheadMiB float64         `json:"overhead_mib"`
	Samples     []burst.Sample  `json:"samples"`
	Timelines   []node.Timeline `json:"timelines"`
}

// run interleaves the trials, so that a drift in the machine's speed reaches all alike.
// Each round begins with another, or a stall that recurs once a round would always hit the same.
func (e experiment) run(ctx context.Context, open opener, o options) (all []measurement, _ machineFacts, err error) {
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
	bench := bench{site: s, ownConfig: s.Config, tuned: map[variant]object{}, tuningTrials: o.tuningTrials}
	if s.staysUp {
		defer func() { err = errors.Join(err, bench.tidy(context.WithoutCancel(ctx))) }()
	}
	stop, err := bench.serve(ctx, e.trials, o.model)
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
			fmt.Printf("Round %d of %d, %-19s %s: mean ready_s %.2f, steal %.0f%%  %s\n",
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
	// ownConfig is the node.toml that the site came with, and uplink its first PF.
	ownConfig, uplink string
	applied           shape
	switchRuns        bool
	answers           map[string]string
	// tuned has the table [admission] of each variant that has been tuned.
	tuned        map[variant]object
	tuningTrials int
	// pollSeconds is the processor time that waiting for pools has taken.
	pollSeconds float64
}

// warmUp has the templates made and the caches filled, and returns the trials that this site can run.
func (b *bench) warmUp(ctx context.Context, wanted []trial) (trials []trial, _ error) {
	if err := errors.Join(b.become(ctx, variant{}, load{}), b.findUplink(ctx)); err != nil {
		return nil, err
	}
	status, err := b.status(ctx)
	if err != nil {
		return nil, err
	}
	var sizes []int
	for _, t := range wanted {
		switch room := status.room(t.MemoryMiB, variants[t.Variant].network); {
		case room < t.Pods:
			return nil, fmt.Errorf("the node has VFs and huge pages for %d pods of %d MiB, and needs them for %d", room, t.MemoryMiB, t.Pods)
		case (variants[t.Variant].needsLab() || t.Workload == testpmd) && !b.isLab:
			fmt.Printf("Leaving out %s, which needs the lab\n", t.Variant)
			continue
		}
		trials, sizes = append(trials, t), append(sizes, t.MemoryMiB)
		if variants[t.Variant].tenants > 0 {
			sizes = append(sizes, residentMiB)
		}
	}
	for _, size := range slices.Compact(slices.Sorted(slices.Values(sizes))) {
		fmt.Printf("Warming up with pods of %d MiB\n", size)
		for _, pods := range []int{1, min(status.room(size, overVF), 4)} {
			if err := b.untimedBurst(ctx, "fastiov", pods, size); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range trials {
		if err := b.tune(ctx, t); err != nil {
			return nil, err
		}
	}
	return trials, b.dropTranslations(ctx)
}

func (b *bench) untimedBurst(ctx context.Context, variant string, pods, memoryMiB int) error {
	// One resident does for a tenant's code paths.
	v := variants[variant]
	v.tenants = min(v.tenants, 1)
	peer, err := b.settleTenants(ctx, v)
	if err = errors.Join(err, b.fillPools(ctx)); err != nil {
		return err
	}
	samples, err := b.Burst(ctx, request(trial{Variant: variant, load: load{Pods: pods, MemoryMiB: memoryMiB}}, peer))
	return errors.Join(err, node.Failures(samples), b.switchWarm(ctx, "stop"), b.RemovePods(ctx), b.rest(ctx))
}

func (b *bench) measure(ctx context.Context, t trial) (m measurement, err error) {
	v := variants[t.Variant]
	if m.trial = t; t.Workload == testpmd {
		return b.measureForwarding(ctx, t)
	}
	if err := b.rewarm(ctx, t); err != nil {
		return m, err
	}
	if t.Workload == "idle" {
		if m.Pool, err = b.costOfPools(ctx, t); err != nil {
			return m, err
		}
	}
	if err := errors.Join(b.become(ctx, v, t.load), b.awaitCount(ctx, "networks", "spare", b.applied.spare), b.preparePages(ctx, t)); err != nil {
		return m, err
	}
	peer, err := b.settleTenants(ctx, v)
	if err != nil {
		return m, err
	}
	status, err := b.status(ctx)
	if err != nil {
		return m, err
	}
	request := request(t, peer)
	m.Started, m.Limits = t.Pods*(1+request.Replacements), status.Limits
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
	// A warm guest's boot counts as its pod's.
	if err := b.fillPools(ctx); err != nil {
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
	if err := b.switchWarm(ctx, "stop"); err != nil {
		return m, err
	}
	checkAnswers(m.Samples, b.answers[t.Workload])
	loaded, err := b.readUsage(ctx)
	if err != nil {
		return m, err
	}
	if m.Timelines, err = b.Timelines(ctx); err != nil {
		return m, err
	}
	if err := errors.Join(b.checkNetwork(ctx, v), b.checkTemplates(ctx, m, v), b.RemovePods(ctx), b.dropTranslations(ctx), b.rest(ctx)); err != nil {
		return m, err
	}
	after, err := b.readUsage(ctx)
	m.CPUSeconds, m.OverheadMiB = after.cpuSeconds-before.cpuSeconds, before.availableMiB-loaded.availableMiB
	return m, err
}
