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
	if err := os.MkdirAll(logFolder, 0o700); err != nil {
		return nil, err
	}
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

// silence is how long a workload may print nothing before it is looked after. A usual start never is.
const silence = 20 * time.Second

// await returns a line of the workload's, counted from 0, and how long after began it was logged.
// It gives up if checkAlive fails.
func (l *logs) await(ctx context.Context, path string, index int, began time.Time, checkAlive func() error) (line string, seconds float64, err error) {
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
		case <-time.After(silence):
			if err := checkAlive(); err != nil {
				return "", 0, err
			}
		case <-ctx.Done():
			return "", 0, errors.New("the workload printed nothing")
		}
	}
}
