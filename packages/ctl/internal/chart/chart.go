// Package chart draws the timelines of pods as text.
package chart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"fastiov/packages/internal/timeline"
)

const (
	barWidth      = 48
	maxLabelWidth = 24
)

// Pod is one pod's stages, by their start.
type Pod struct {
	Label string
	Spans []timeline.Span
}

// row is one bar. Its times count from the left edge of its chart.
type row struct {
	label      string
	start, end time.Duration
	note       string
}

// Draw charts one pod's stages. For several pods, it charts their mean stages and then a bar for
// each pod, so that a further pod adds one line.
func Draw(pods []Pod) string {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return len(pod.Spans) == 0 })
	switch len(pods) {
	case 0:
		return "No pod has a timeline.\n"
	case 1:
		return draw("Stages of "+pods[0].Label, "", stagesOf(pods[0]))
	}
	return draw(fmt.Sprintf("Mean stages of %d pods, from each one's beginning", len(pods)), "longest", meanStages(pods)) +
		"\n" + draw("Each pod, from the first one's beginning", "", wholePods(pods))
}

func stagesOf(pod Pod) []row {
	var rows []row
	origin := pod.Spans[0].Start
	for _, span := range pod.Spans {
		rows = append(rows, row{label: span.Stage, start: span.Start - origin, end: span.End - origin})
	}
	return rows
}

// firstStages leaves out a stage's repeats: a container that starts an hour later is no part of the pod's start.
func firstStages(pod Pod) []row {
	seen := map[string]bool{}
	return slices.DeleteFunc(stagesOf(pod), func(r row) bool {
		repeat := seen[r.label]
		seen[r.label] = true
		return repeat
	})
}

func meanStages(pods []Pod) []row {
	samples := map[string][]row{}
	for _, pod := range pods {
		for _, r := range firstStages(pod) {
			samples[r.label] = append(samples[r.label], r)
		}
	}
	var rows []row
	for stage, sample := range samples {
		var start, end, longest time.Duration
		for _, r := range sample {
			start, end, longest = start+r.start, end+r.end, max(longest, r.end-r.start)
		}
		count := time.Duration(len(sample))
		rows = append(rows, row{stage, start / count, end / count, format(longest)})
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.label, b.label)) })
	return rows
}

func wholePods(pods []Pod) []row {
	slices.SortStableFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Spans[0].Start, b.Spans[0].Start) })
	var rows []row
	for _, pod := range pods {
		start := pod.Spans[0].Start - pods[0].Spans[0].Start
		rows = append(rows, row{label: pod.Label, start: start, end: start + lastEnd(firstStages(pod))})
	}
	return rows
}

func lastEnd(rows []row) time.Duration {
	return slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a.end, b.end) }).end
}

func draw(title, noteHeading string, rows []row) string {
	total, labelWidth := max(lastEnd(rows), 1), 12
	for _, r := range rows {
		labelWidth = min(max(labelWidth, len(r.label)), maxLabelWidth)
	}
	line := func(label, bar, took, note string) string {
		return strings.TrimRight(fmt.Sprintf("%-*.*s %s %8s %8s", labelWidth, labelWidth, label, bar, took, note), " ") + "\n"
	}
	text := title + "\n" + line("", fmt.Sprintf("0%*s", barWidth-1, format(total)), "took", noteHeading)
	cell := func(at time.Duration) int { return int(float64(at)/float64(total)*barWidth + 0.5) }
	for _, r := range rows {
		// The shortest stage still shows.
		from := min(max(cell(r.start), 0), barWidth-1)
		to := min(max(cell(r.end), from+1), barWidth)
		bar := strings.Repeat("·", from) + strings.Repeat("█", to-from) + strings.Repeat("·", barWidth-to)
		text += line(r.label, bar, format(r.end-r.start), r.note)
	}
	return text
}

func format(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
