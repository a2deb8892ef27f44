package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
)

// figure picks one number of a run, or 0 if it has none.
type figure struct {
	name string
	of   func(summary) float64
}

var (
	meanSandbox = figure{"mean sandbox_s", func(s summary) float64 { return s.Sandbox.Mean }}
	meanReady   = figure{"mean ready_s", func(s summary) float64 { return s.Ready.Mean }}
	lastReady   = figure{"last_ready_s", func(s summary) float64 { return s.LastReady }}
	cpuPerPod   = figure{"CPU per pod", func(s summary) float64 { return s.CPUPerPod }}
	meanFull    = figure{"mean full_s", func(s summary) float64 { return s.Full.Mean }}
	p99Ready    = figure{"p99 ready_s", func(s summary) float64 {
		if s.Ready.P99 == nil {
			return 0
		}
		return *s.Ready.P99
	}}
)

// target bounds the ratio of a variant's figure under one load to that of a baseline.
type target struct {
	experiment string
	figure     figure
	load       load
	// variant is fastiov if empty.
	variant string
	// The baseline is another variant under the same load or, if empty, fastiov under another.
	baseline  string
	otherLoad load
	// most is 0 for a ratio that is only reported.
	most float64
}

func (t target) trials() (own, baseline trial) {
	return trial{t.experiment, cmp.Or(t.variant, "fastiov"), t.load}, trial{t.experiment, cmp.Or(t.baseline, "fastiov"), cmp.Or(t.otherLoad, t.load)}
}

var targets = []target{
	{experiment: "burst", figure: meanSandbox, load: usual, baseline: "no-net", most: 1.10},
	{experiment: "burst", figure: meanReady, load: usual, baseline: "no-net", most: 1.10},
	{experiment: "tail", figure: p99Ready, load: usual, baseline: "no-net", most: 1.10},
	{experiment: "burst", figure: meanReady, load: usual, baseline: "stock", most: 0.40},
	{experiment: "burst", figure: meanSandbox, load: usual, baseline: "vanilla", most: 0.30},
	{experiment: "dirty", figure: meanReady, load: usualDirty, baseline: "stock", most: 0.70},
	{experiment: "dirty", figure: meanFull, load: touchDirty, baseline: "stock", most: 1},
	{experiment: "churn", figure: meanReady, load: usualChurn, baseline: "stock", most: 0.70},
	{experiment: "quick", figure: meanReady, load: halfBurst, baseline: "vanilla", most: 0.60},
	{experiment: "confinement", figure: meanReady, load: halfBurst, baseline: "unconfined", most: 1.03},
	{experiment: "memory", figure: meanReady, load: ofSize(2048, clean), otherLoad: ofSize(512, clean), most: 1.10},
	{experiment: "memory", figure: meanReady, load: ofSize(2048, dirty), otherLoad: ofSize(512, dirty), most: 1.20},
	{experiment: "warm", figure: meanReady, load: usual, variant: "warm", baseline: "no-net", most: 0.25},
	{experiment: "warm", figure: meanReady, load: usual, variant: "warm-sized", baseline: "no-net"},
	{experiment: "networks", figure: meanSandbox, load: usual, baseline: "ipvtap", most: 1},
	{experiment: "pooling", figure: lastReady, load: fifty, variant: "ipvtap-pooled", baseline: "no-net", most: 1.03},
	{experiment: "limits", figure: lastReady, load: fifty, variant: "ipvtap-tuned", baseline: "ipvtap-unlimited", most: 0.80},
	{experiment: "limits", figure: lastReady, load: fifty, variant: "ipvtap-tuned", baseline: "ipvtap"},
	{experiment: "combined", figure: lastReady, load: fifty, variant: "ipvtap-pooled-tuned", baseline: "ipvtap-unlimited"},
	{experiment: "dpdk", figure: meanReady, load: oneTestpmd, baseline: "stock", most: 1},
	{experiment: "dpdk", figure: meanReady, load: oneTestpmd, variant: "plain", baseline: "plain-stock", most: 1},
	{experiment: "scale", figure: lastReady, load: fullNode, baseline: "no-net", most: 1.15},
	{experiment: "scale", figure: cpuPerPod, load: fullNode, otherLoad: tenthFull, most: 1.15},
}

const mostOverheadMiB = 30

// mostSpread is the largest part of a baseline's rate that is put down to noise. Otherwise one outlier would excuse any loss.
const mostSpread = 0.15

// judge says how the figures stand against the targets that they bear on, and fails if one is missed.
func (r results) judge(w io.Writer) (missed error) {
	verdict := func(met bool, format string, values ...any) {
		word := "met:   "
		if !met {
			word, missed = "MISSED:", errors.New("a target was missed")
		}
		fmt.Fprintln(w, word, fmt.Sprintf(format, values...))
	}
	runs, failed := map[trial]summary{}, 0
	for _, run := range r.Runs {
		runs[run.trial] = run
		failed += run.Failed
	}
	verdict(failed == 0, "%d pods failed (target: none)", failed)
	for _, t := range targets {
		own, other := t.trials()
		if ours, theirs := t.figure.of(runs[own]), t.figure.of(runs[other]); ours > 0 && theirs > 0 {
			ratio := fmt.Sprintf("%s: %s's %s is %.2f of that of %s", t.load, own.Variant, t.figure.name, ours/theirs, cmp.Or(t.baseline, t.otherLoad.String()))
			if t.most == 0 {
				fmt.Fprintln(w, "       ", ratio)
			} else {
				verdict(ours/theirs <= t.most, "%s (target: %.2f)", ratio, t.most)
			}
		}
	}
	for _, run := range r.Runs {
		// A real node has no vanilla.
		other := cmp.Or(runs[trial{run.Experiment, "vanilla", run.load}].Variant, "stock")
		if baseline := runs[trial{run.Experiment, other, run.load}].Rate; run.Variant == "fastiov" && run.RateUnit != milliseconds && run.Rate.Mean > 0 && baseline.Mean > 0 {
			spread := min(max(run.Rate.spread(), baseline.spread()), mostSpread*baseline.Mean)
			verdict(run.Rate.Mean >= baseline.Mean-spread, "%s: %.1f %s against %s's %.1f (target: within the spread of %.1f)",
				run.load, run.Rate.Mean, run.RateUnit, other, baseline.Mean, spread)
		}
	}
	for _, pair := range [][2]string{{"fastiov", "stock"}, {"plain", "plain-stock"}} {
		ours, ran := runs[trial{"dpdk", pair[0], oneTestpmd}]
		if theirs := runs[trial{"dpdk", pair[1], oneTestpmd}].Forwarding.ResetMillis; ran && theirs > 0 {
			verdict(ours.Forwarding.ResetMillis <= theirs/5, "%s waits %.0f ms for resets, and %s %.0f (target: a fifth)", pair[0], ours.Forwarding.ResetMillis, pair[1], theirs)
		}
	}
	// With few pods, the noise in the node's memory would be most of the figure.
	for _, t := range []trial{{"burst", "fastiov", usual}, {"scale", "fastiov", fullNode}} {
		if run, ran := runs[t]; ran {
			verdict(run.OverheadMiB <= mostOverheadMiB, "%s: a pod takes %.1f MiB besides its RAM (target: %d)", t.load, run.OverheadMiB, mostOverheadMiB)
		}
	}
	return missed
}
