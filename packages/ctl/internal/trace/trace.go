// Package trace writes the timelines of pods in the Trace Event Format, which Perfetto opens.
package trace

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"fastiov/packages/ctl/internal/chart"
)

type event struct {
	Name  string `json:"name"`
	Phase string `json:"ph"`
	// The format counts in microseconds.
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Details  map[string]string `json:"args,omitempty"`
}

// Write makes each pod a process. Stages that overlap go on different threads, since those of one must nest.
func Write(w io.Writer, pods []chart.Pod) error {
	events := []event{}
	// Perfetto takes a thread's id to be unique in the whole trace.
	threads := 0
	for _, pod := range pods {
		process := threads + 1
		events = append(events, event{Name: "process_name", Phase: "M", Process: process, Details: map[string]string{"name": pod.Label}})
		busyUntil := []time.Duration{0}
		for _, span := range pod.Spans {
			lane := slices.IndexFunc(busyUntil, func(end time.Duration) bool { return end <= span.Start })
			if lane < 0 {
				lane, busyUntil = len(busyUntil), append(busyUntil, 0)
			}
			busyUntil[lane] = span.End
			events = append(events, event{span.Stage, "X", float64(span.Start) / 1e3, float64(span.End-span.Start) / 1e3, process, process + lane, nil})
		}
		threads += len(busyUntil)
	}
	return json.NewEncoder(w).Encode(map[string]any{"traceEvents": events, "displayTimeUnit": "ms"})
}
