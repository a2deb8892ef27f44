// Package timeline records when each stage of a pod's start began and ended, on the node's one clock.
package timeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Folder holds one file for each sandbox, with a line of JSON for each stage.
const Folder = "/run/fastiov/timeline"

// Span is one stage. Its times count from the boot of the kernel that measured them.
type Span struct {
	Stage string        `json:"stage"`
	Start time.Duration `json:"start_ns"`
	End   time.Duration `json:"end_ns"`
}

// Now reads the monotonic clock, which all processes share and nobody can step.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// Record is the path of one sandbox's timeline. Several processes append to it.
type Record string

// Of returns a sandbox's record. The id must have passed nodeapi.CheckID.
func Of(sandboxID string) Record { return Record(filepath.Join(Folder, sandboxID)) }

// Begin starts a stage, and returns the function that ends it.
func (r Record) Begin(stage string) (end func()) {
	start := Now()
	return func() { r.Add(Span{stage, start, Now()}) }
}

// Add appends a stage. A failure is only logged: a pod matters more than its timeline.
func (r Record) Add(span Span) {
	line, _ := json.Marshal(span)
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.Write(append(line, '\n'))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		slog.Warn("a stage was not recorded", "stage", span.Stage, "error", err)
	}
}

// Read returns the stages that have ended, by their start.
func (r Record) Read() ([]Span, error) {
	text, err := os.ReadFile(string(r))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	spans := []Span{}
	for line := range bytes.Lines(text) {
		var span Span
		if err := json.Unmarshal(line, &span); err != nil {
			return nil, fmt.Errorf("reading %s: %w", r, err)
		}
		spans = append(spans, span)
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	return spans, nil
}

// Remove deletes the record, if there is one.
func (r Record) Remove() error { return os.RemoveAll(string(r)) }
