package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"fastiov/lab/internal/burst"
)

// leastSamplesForP99 is how many samples make a 99th percentile more than the maximum.
const leastSamplesForP99 = 100

type results struct {
	Machine machineFacts `json:"machine"`
	Commit  string       `json:"commit"`
	Runs    []summary    `json:"runs"`
	// Failure is why the last experiment ended before its last round.
	Failure string `json:"failure,omitempty"`
}

type machineFacts struct {
	Accelerator string `json:"accel"`
	Cores       int    `json:"cores"`
}

// summary is all the bursts of one trial.
type summary struct {
	trial
	Failed      int         `json:"failed"`
	Sandbox     statistics  `json:"sandbox_s"`
	Ready       statistics  `json:"ready_s"`
	LastReady   float64     `json:"last_ready_s"`
	Full        statistics  `json:"full_s,omitzero"`
	Done        statistics  `json:"done_s,omitzero"`
	Rate        statistics  `json:"rate,omitzero"`
	RateUnit    string      `json:"rate_unit,omitempty"`
	CPUPerPod   float64     `json:"cpu_s_per_pod"`
	OverheadMiB float64     `json:"overhead_mib_per_pod"`
	Limits      stageLimits `json:"limits"`
	Pool        poolCost    `json:"pool,omitzero"`
	Forwarding  forwarding  `json:"forwarding,omitzero"`
	// VFShare is the part of the mean ready_s that no-net does not take, where that has run too.
	VFShare *float64 `json:"vf_share,omitempty"`
}

type statistics struct {
	Mean float64  `json:"mean"`
	P50  float64  `json:"p50"`
	P99  *float64 `json:"p99"`
	// BurstMeans show the spread from one burst to the next.
	BurstMeans []float64 `json:"burst_means"`
}

func (s statistics) spread() float64 { return slices.Max(s.BurstMeans) - slices.Min(s.BurstMeans) }

// summarise returns a summary for each trial, in the order of their first bursts.
func summarise(all []measurement) (runs []summary) {
	for _, m := range all {
		if !slices.ContainsFunc(runs, func(run summary) bool { return run.trial == m.trial }) {
			runs = append(runs, summariseTrial(m.trial, all))
		}
	}
	for i, run := range runs {
		floor := slices.IndexFunc(runs, func(other summary) bool { return other.trial == trial{run.Experiment, "no-net", run.load} })
		if v := variants[run.Variant]; floor >= 0 && v.network == overVF && !v.pooled && run.Ready.Mean > 0 {
			runs[i].VFShare = new(1 - runs[floor].Ready.Mean/run.Ready.Mean)
		}
	}
	return runs
}

// figures returns one number of each pod that started, for each burst of a trial in which any did.
func figures(t trial, all []measurement, of func(burst.Sample) float64) (bursts [][]float64) {
	for _, m := range all {
		var values []float64
		for _, sample := range m.Samples {
			if m.trial == t && sample.Error == "" {
				values = append(values, of(sample))
			}
		}
		if values != nil {
			bursts = append(bursts, values)
		}
	}
	return bursts
}

func readySeconds(sample burst.Sample) float64 { return sample.ReadySeconds }

func summariseTrial(t trial, all []measurement) summary {
	ready := figures(t, all, readySeconds)
	out := summary{trial: t, Ready: describe(ready), Sandbox: describe(figures(t, all, func(s burst.Sample) float64 { return s.SandboxSeconds }))}
	switch done := figures(t, all, func(s burst.Sample) float64 { return s.DoneSeconds }); {
	case t.Workload == "touch":
		out.Full = describe(done)
	case t.isFunction():
		out.Done = describe(done)
	case t.isMeter():
		out.Rate, out.RateUnit = describe(figures(t, all, meters[t.Workload].rate)), meters[t.Workload].unit
	}
	var last, cpu, overhead []float64
	for _, values := range ready {
		last = append(last, slices.Max(values))
	}
	own := slices.DeleteFunc(slices.Clone(all), func(m measurement) bool { return m.trial != t })
	for _, m := range own {
		out.Limits, out.Pool = m.Limits, out.Pool.plusShareOf(m.Pool, len(own))
		out.Forwarding.addShareOf(m.Forwarding, len(own))
		failed := len(m.Samples) - len(slices.Concat(figures(t, []measurement{m}, readySeconds)...))
		if out.Failed += failed; failed < m.Pods {
			cpu, overhead = append(cpu, m.CPUSeconds/float64(m.Started-failed)), append(overhead, m.OverheadMiB/float64(m.Pods-failed))
		}
	}
	out.LastReady, out.CPUPerPod, out.OverheadMiB = mean(last), mean(cpu), mean(overhead)
	return out
}

func describe(bursts [][]float64) statistics {
	samples := slices.Sorted(slices.Values(slices.Concat(bursts...)))
	out := statistics{Mean: mean(samples), P50: percentile(samples, 50)}
	if len(samples) >= leastSamplesForP99 {
		out.P99 = new(percentile(samples, 99))
	}
	for _, burst := range bursts {
		out.BurstMeans = append(out.BurstMeans, mean(burst))
	}
	return out
}

func mean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(max(len(values), 1))
}

// percentile uses the nearest rank.
func percentile(sorted []float64, percent float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(math.Ceil(percent*float64(len(sorted))/100))-1]
}

func (l load) String() string {
	return fmt.Sprintf("%d x %d MiB, %s, %s", l.Pods, l.MemoryMiB, l.Pages, l.Workload)
}

func (r results) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "load\tvariant\tsandbox_s\tready_s\tof each burst\tlast_ready_s\tCPU s/pod\tMiB/pod\tfailed\t")
	for _, run := range r.Runs {
		fmt.Fprintf(table, "%s\t%s\t%.2f\t%.2f\t%.1f\t%.2f\t%.2f\t%.1f\t%d\t%s\n", run.load, run.Variant, run.Sandbox.Mean, run.Ready.Mean,
			run.Ready.BurstMeans, run.LastReady, run.CPUPerPod, run.OverheadMiB, run.Failed, run.remark())
	}
	_ = table.Flush()
	return text.String()
}

// remark has the figures that only some runs have.
func (s summary) remark() string {
	switch {
	case s.Workload == "idle":
		return s.Pool.String()
	case s.Workload == testpmd:
		return s.Forwarding.describe()
	case variants[s.Variant].limits == tunedLimits:
		return fmt.Sprintf("limits: %+v", s.Limits)
	case s.VFShare != nil:
		return fmt.Sprintf("the VF's share: %.0f%%", 100**s.VFShare)
	case s.Full.Mean > 0:
		return fmt.Sprintf("full_s: %.2f %.1f", s.Full.Mean, s.Full.BurstMeans)
	case s.Done.Mean > 0:
		return fmt.Sprintf("done_s: %.2f %.1f", s.Done.Mean, s.Done.BurstMeans)
	case s.Rate.Mean > 0:
		return fmt.Sprintf("%s: %.1f %.1f", s.RateUnit, s.Rate.Mean, s.Rate.BurstMeans)
	}
	return ""
}

func saveJSON(name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return save(name, string(text)+"\n")
}

func save(name, text string) error {
	if err := os.MkdirAll(outputFolder, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(outputFolder, name), []byte(text), 0o644)
}
