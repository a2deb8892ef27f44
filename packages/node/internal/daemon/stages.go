package daemon

import (
	"maps"
	"os"
	"path/filepath"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

// maxStages bounds the names, some of which come from guests.
const maxStages = 64

// stageTimes is read from the timelines when it is asked for, or when one goes, and so costs a start nothing.
type stageTimes struct {
	histograms map[string]nodeapi.Histogram
	// counted has the spans of each sandbox that are in the histograms.
	counted map[string]map[timeline.Span]bool
}

func newStageTimes() stageTimes {
	return stageTimes{map[string]nodeapi.Histogram{}, map[string]map[timeline.Span]bool{}}
}

// countStages takes up what is new in a sandbox's timeline. mu is held.
func (d *Daemon) countStages(sandboxID string) {
	spans, _ := timeline.Record(filepath.Join(d.opts.Timelines, sandboxID)).Read() // One that is being written is read again.
	counted := d.stages.counted[sandboxID]
	if counted == nil {
		counted = map[timeline.Span]bool{}
		d.stages.counted[sandboxID] = counted
	}
	for _, span := range spans {
		histogram, known := d.stages.histograms[span.Stage]
		if counted[span] || span.End < span.Start || !known && len(d.stages.histograms) == maxStages {
			continue
		}
		seconds := (span.End - span.Start).Seconds()
		histogram.Count++
		histogram.Seconds += seconds
		for i, bound := range nodeapi.StageBounds {
			if seconds <= bound {
				histogram.Buckets[i]++
			}
		}
		counted[span], d.stages.histograms[span.Stage] = true, histogram
	}
}

// StageTimes implements nodeapi.StageTimes.
func (d *Daemon) StageTimes() map[string]nodeapi.Histogram {
	timelines, err := os.ReadDir(d.opts.Timelines)
	logFailure("listing the timelines", err)
	// The lock is let go after each, so that no start waits for them all.
	for _, file := range timelines {
		d.mu.Lock()
		d.countStages(file.Name())
		d.forgetIfGone(file.Name())
		d.mu.Unlock()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.stages.histograms)
}
