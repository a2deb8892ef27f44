package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/plot"
	"fastiov/lab/node"
)

// drawPlots writes the plots that suit an experiment, of such bursts as it has finished.
func drawPlots(name string, all []measurement) error {
	runs := summarise(all)
	if name == "scale" {
		runs = slices.DeleteFunc(runs, func(run summary) bool { return run.load != fullNode })
	}
	if len(runs) == 0 {
		return nil
	}
	switch name {
	case "burst":
		return errors.Join(save("timeline.svg", drawTimelines(all, "stock", "fastiov")), save("burst-cdf.svg", drawCDFs(runs, all)))
	case "scale":
		return save("scale-cdf.svg", drawCDFs(runs, all))
	case "concurrency":
		return save("concurrency.svg", drawSweep(runs, "pods in the burst", func(l load) int { return l.Pods }))
	case "memory":
		return save("memory.svg", drawSweep(runs, "MiB of each pod", func(l load) int { return l.MemoryMiB }))
	case "functions", "inference":
		return save(name+".svg", drawMeans(name, "seconds until the result", runs, func(run summary) statistics { return run.Done }))
	case "throughput", "traffic", "pools":
		return nil
	}
	return save(name+".svg", drawMeans(name, readyAxis, runs, func(run summary) statistics { return run.Ready }))
}

const readyAxis = "seconds until the workload's first line"

func drawCDFs(runs []summary, all []measurement) string {
	var lines []plot.Line
	for _, run := range runs {
		line, samples := plot.Line{Label: run.Variant}, slices.Sorted(slices.Values(slices.Concat(figures(run.trial, all, readySeconds)...)))
		for i, seconds := range samples {
			share := 100 / float64(len(samples))
			line.Points = append(line.Points, plot.Point{X: seconds, Y: float64(i) * share}, plot.Point{X: seconds, Y: float64(i+1) * share})
		}
		lines = append(lines, line)
	}
	return plot.Lines(runs[0].String(), readyAxis, "% of the pods", lines)
}

func drawSweep(runs []summary, axis string, along func(load) int) string {
	var lines []plot.Line
	slices.SortStableFunc(runs, func(a, b summary) int { return along(a.load) - along(b.load) })
	for _, run := range runs {
		label := run.Variant + ", " + run.Pages
		i := slices.IndexFunc(lines, func(line plot.Line) bool { return line.Label == label })
		if i < 0 {
			i, lines = len(lines), append(lines, plot.Line{Label: label})
		}
		lines[i].Points = append(lines[i].Points, plot.Point{X: float64(along(run.load)), Y: run.Ready.Mean})
	}
	return plot.Lines("Mean time until the workload's first line", axis, "seconds", lines)
}

// drawMeans shows each run's mean and, as a line, the range of its bursts' means.
func drawMeans(title, axis string, runs []summary, of func(summary) statistics) string {
	var rows []plot.Row
	for _, run := range runs {
		row := plot.Row{Label: run.Variant, Note: fmt.Sprintf("%.1f", of(run).Mean), Spans: []plot.Span{{To: of(run).Mean}}}
		if included := variants[run.Variant].includes; included != "" {
			row.Label = included + " and " + row.Label
		}
		if slices.ContainsFunc(runs, func(other summary) bool { return other.load != run.load }) {
			row.Label += ", " + run.String()
		}
		if means := of(run).BurstMeans; len(means) > 0 {
			row.Range = [2]float64{slices.Min(means), slices.Max(means)}
		}
		rows = append(rows, row)
	}
	return plot.Bars(title+": means, and the range of the bursts", axis, nil, rows)
}

// phases groups the stages. Of two that overlap, the later in this list is seen.
var phases = []struct {
	label  string
	stages []string
}{
	{"queued", []string{"queue"}},
	{"CNI", []string{"cni"}},
	{"QEMU, zeroing, DMA map", []string{"admit", "virtiofsd", "vmm", "template", "fill", "dma-map"}},
	{"guest", []string{"boot", "setup"}},
	{"container", []string{"create", "start"}},
	{"VF driver", []string{"vf-driver", "network"}},
}

// drawTimelines shows, for each variant, the burst whose mean is the median.
func drawTimelines(all []measurement, variants ...string) string {
	var legend []string
	for _, phase := range phases {
		legend = append(legend, phase.label)
	}
	var rows []plot.Row
	for _, variant := range variants {
		bursts := slices.DeleteFunc(slices.Clone(all), func(m measurement) bool { return m.Variant != variant })
		if len(bursts) == 0 {
			continue
		}
		meanOf := func(m measurement) float64 { return summariseTrial(m.trial, []measurement{m}).Ready.Mean }
		slices.SortFunc(bursts, func(a, b measurement) int { return cmp.Compare(meanOf(a), meanOf(b)) })
		if pods := podRows(bursts[len(bursts)/2]); len(pods) > 0 {
			pods[len(pods)/2].Label = variant
			rows = append(append(rows, pods...), plot.Row{})
		}
	}
	return plot.Bars(fmt.Sprintf("%d pods of %d MiB, each with a VF, asked for at once", all[0].Pods, all[0].MemoryMiB),
		"seconds since the request; a dot is the workload's first line", legend, rows)
}

func podRows(m measurement) (rows []plot.Row) {
	samples := slices.SortedFunc(slices.Values(m.Samples), func(a, b burst.Sample) int { return cmp.Compare(a.ReadySeconds, b.ReadySeconds) })
	for _, sample := range samples {
		i := slices.IndexFunc(m.Timelines, func(t node.Timeline) bool { return t.SandboxID == sample.SandboxID })
		if i < 0 || sample.Error != "" {
			continue
		}
		row := plot.Row{Dot: sample.ReadySeconds}
		for colour, phase := range phases {
			for _, stage := range m.Timelines[i].Stages {
				if slices.Contains(phase.stages, stage.Name) {
					row.Spans = append(row.Spans, plot.Span{From: float64(stage.Start-sample.BeganAt) / 1e9, To: float64(stage.End-sample.BeganAt) / 1e9, Colour: colour})
				}
			}
		}
		rows = append(rows, row)
	}
	return rows
}
