package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// process names a process safely: a pid may be used again, but not with the same start time.
type process struct {
	pid     int
	started string
}

// findProcess returns the live process with that pid. A zombie is not live.
func findProcess(pid int) (process, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, false
	}
	// Counted from the end of the program's name, which may itself hold spaces and brackets.
	const state, threads, startTime = 0, 17, 19
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	// The first thread is a zombie while the others are still giving back their memory and files.
	if len(fields) <= startTime || (fields[state] == "Z" && fields[threads] == "1") {
		return process{}, false
	}
	return process{pid, fields[startTime]}, true
}

func (p process) alive() bool {
	now, ok := findProcess(p.pid)
	return ok && now == p
}

// kill ends the process, and waits until it has gone.
func (p process) kill(ctx context.Context) error {
	if p.alive() {
		if err := unix.Kill(p.pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("ending process %d: %w", p.pid, err)
		}
	}
	return poll(ctx, 20*time.Millisecond, func() bool { return !p.alive() })
}

// neighbours returns the other processes in p's network namespace.
func (p process) neighbours() []process {
	namespace, err := os.Stat(fmt.Sprintf("/proc/%d/ns/net", p.pid))
	if err != nil {
		return nil
	}
	if ours, err := os.Stat("/proc/thread-self/ns/net"); err != nil || os.SameFile(namespace, ours) {
		return nil
	}
	var found []process
	dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		other, live := findProcess(pid)
		theirs, err := os.Stat(dir + "/ns/net")
		if live && err == nil && os.SameFile(namespace, theirs) && pid != p.pid && pid != os.Getpid() {
			found = append(found, other)
		}
	}
	return found
}

func (l *Lab) recordQEMU(p process) error {
	return os.WriteFile(l.path(l.file(processFile)), fmt.Appendln(nil, p.pid, p.started), 0o644)
}

// qemu returns the lab's QEMU, if it is alive.
func (l *Lab) qemu() (p process, ok bool) {
	record, err := os.ReadFile(l.path(l.file(processFile)))
	if err == nil {
		_, err = fmt.Sscan(string(record), &p.pid, &p.started)
	}
	return p, err == nil && p.alive()
}

// poll asks until the answer is yes, or the context ends.
func poll(ctx context.Context, every time.Duration, done func() bool) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
	return nil
}
