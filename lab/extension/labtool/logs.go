package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// logs wakes whoever waits for a log file, so that the burst is not slowed by polling.
type logs struct {
	watcher *fsnotify.Watcher
	waiters sync.Map
}

func watchLogs() (*logs, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	l := &logs{watcher: watcher}
	go func() {
		for event := range watcher.Events {
			select {
			case l.changed(event.Name) <- struct{}{}:
			default:
			}
		}
	}()
	return l, watcher.Add(logFolder)
}

func (l *logs) changed(path string) chan struct{} {
	waiter, _ := l.waiters.LoadOrStore(path, make(chan struct{}, 1))
	return waiter.(chan struct{})
}

// await returns a line of the workload's, counted from 0, and how long after began it was logged.
func (l *logs) await(ctx context.Context, path string, index int, began time.Time) (line string, seconds float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	for {
		text, _ := os.ReadFile(path)
		if entries := strings.Split(string(text), "\n"); len(entries) > index+1 {
			// containerd writes the time, the stream, a flag and the text.
			fields := strings.SplitN(entries[index], " ", 4)
			if len(fields) != 4 || fields[1] != "stdout" {
				return "", 0, errors.New("the workload said: " + entries[index])
			}
			written, err := time.Parse(time.RFC3339Nano, fields[0])
			return fields[3], written.Sub(began).Seconds(), err
		}
		select {
		case <-l.changed(path):
		case <-ctx.Done():
			return "", 0, errors.New("the workload printed nothing")
		}
	}
}
