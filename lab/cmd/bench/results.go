package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
)

// The targets.
const (
	leastGainOverVanilla = 0.40
	mostOverheadMiB      = 30
)

// leastSamplesForP99 is how many samples make a 99th percentile more than the maximum.
const leastSamplesForP99 = 100

type results struct {
	Machine machineFacts `json:"machine"`
	Commit  string       `json:"commit"`
	Runs    []summary    `json:"runs"`
}

type machineFacts struct {
	Accelerator string `json:"accel"`
	Cores       int    `json:"cores"`
}

// summary is all the bursts of one variant.
type summary struct {
	Variant     string     `json:"variant"`
	Pods        int        `json:"pods"`
	MemoryMiB   int        `json:"memory_mib"`
	Pages       string     `json:"pages"`
	Failed      int        `json:"failed"`
	Sandbox     statistics `json:"sandbox_s"`
	Ready       statistics `json:"ready_s"`
	LastReady   float64    `json:"last_ready_s"`
	CPUPerPod   float64    `json:"cpu_s_per_pod"`
	OverheadMiB float64    `json:"overhead_mib_per_pod"`
}

type statistics struct {
	Mean float64  `json:"mean"`
	P50  float64  `json:"p50"`
	P99  *float64 `json:"p99"`
	// BurstMeans show the spread from one burst to the next.
	BurstMeans []float64 `json:"burst_means"`
}

func summarise(variant string, all []measurement) summary {
	out := summary{Variant: variant, Pods: podsPerBurst, MemoryMiB: podMemoryMiB, Pages: "clean"}
	var sandbox, ready [][]float64
	var last, cpu, overhead []float64
	for _, m := range all {
		if m.Variant != variant {
			continue
		}
		var sandboxTimes, readyTimes []float64
		for _, sample := range m.Samples {
			if sample.Error != "" {
				out.Failed++
				continue
			}
			sandboxTimes, readyTimes = append(sandboxTimes, sample.SandboxSeconds), append(readyTimes, sample.ReadySeconds)
		}
		if pods := float64(len(readyTimes)); pods > 0 {
			sandbox, ready, last = append(sandbox, sandboxTimes), append(ready, readyTimes), append(last, slices.Max(readyTimes))
			cpu, overhead = append(cpu, m.CPUSeconds/pods), append(overhead, m.OverheadMiB/pods)
		}
	}
	out.Sandbox, out.Ready = describe(sandbox), describe(ready)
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

func (r results) table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "variant\tsandbox_s\tready_s\tof each burst\tlast_ready_s\tCPU s/pod\tMiB/pod\tfailed")
	for _, run := range r.Runs {
		fmt.Fprintf(table, "%s\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t%.1f\t%d\n", run.Variant, run.Sandbox.Mean, run.Ready.Mean,
			run.Ready.BurstMeans, run.LastReady, run.CPUPerPod, run.OverheadMiB, run.Failed)
	}
	_ = table.Flush()
	return text.String()
}

// judge says how the figures stand against the targets, and fails if one is missed.
func (r results) judge(w io.Writer) (missed error) {
	runs, failed := map[string]summary{}, 0
	for _, run := range r.Runs {
		runs[run.Variant] = run
		failed += run.Failed
	}
	target := func(met bool, format string, values ...any) {
		verdict := "met:   "
		if !met {
			verdict, missed = "MISSED:", errors.New("a target was missed")
		}
		fmt.Fprintln(w, verdict, fmt.Sprintf(format, values...))
	}
	gain, overhead := 1-runs["fastiov"].Ready.Mean/runs["vanilla"].Ready.Mean, runs["fastiov"].OverheadMiB
	target(failed == 0, "%d pods failed (target: none)", failed)
	target(gain >= leastGainOverVanilla, "mean ready_s is %.0f%% below vanilla's (target: %.0f%%)", 100*gain, 100*leastGainOverVanilla)
	target(overhead <= mostOverheadMiB, "a pod takes %.1f MiB besides its RAM (target: %d)", overhead, mostOverheadMiB)
	return missed
}

func save(name string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		err = os.MkdirAll(outputFolder, 0o755)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(outputFolder, name), append(text, '\n'), 0o644)
}
