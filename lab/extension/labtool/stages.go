package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

const timelines = "/run/fastiov/timeline"

// afterStage calls strike as soon as the next new pod has recorded the end of a stage, and sends what that returns.
func afterStage(stage string, strike func(sandboxID string) error) (<-chan error, error) {
	changes, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err == nil {
		_, err = unix.InotifyAddWatch(changes, timelines, unix.IN_MODIFY)
	}
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", timelines, err)
	}
	older, _ := filepath.Glob(timelines + "/*")
	struck := make(chan error, 1)
	go func() {
		defer unix.Close(changes)
		// Never unlocked, so that the priority ends with the thread. Without it, the pod would be stages further on.
		runtime.LockOSThread()
		err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}, 0)
		for events := make([]byte, 4096); err == nil || err == unix.EINTR; _, err = unix.Read(changes, events) { //nolint:errorlint // A bare errno.
			files, _ := filepath.Glob(timelines + "/*")
			for _, file := range files {
				if text, _ := os.ReadFile(file); !slices.Contains(older, file) && bytes.Contains(text, fmt.Appendf(nil, "%q", stage)) {
					struck <- strike(filepath.Base(file))
					return
				}
			}
		}
		struck <- fmt.Errorf("waiting for stage %s: %w", stage, err)
	}()
	return struck, nil
}
