package pod

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// startSlice is the longest turn on a processor that the scheduler grants.
const startSlice = 100 * time.Millisecond

// takeLongTurns lets each step of a start run to its end, so that pods that start together don't evict each other
// from the caches: a batch thread preempts none as it wakes. The guest's processes inherit it. No share of the processors changes.
func (p *Pod) takeLongTurns() { p.setTurns(unix.SCHED_BATCH, startSlice) }

// Settle ends the start and its long turns, once the pod's first workload runs.
func (p *Pod) Settle() {
	p.settled.Do(func() {
		close(p.running)
		p.setTurns(unix.SCHED_NORMAL, 0)
	})
}

func (p *Pod) setTurns(policy uint32, slice time.Duration) {
	if !p.grant.FastPath.LongTurns || p.isDedicated() {
		return
	}
	// A thread that is born during one pass may have the old slice, so the next pass takes it.
	done := map[int]bool{}
	for before := -1; before != len(done); {
		before = len(done)
		for _, thread := range p.threads() {
			if done[thread] {
				continue
			}
			done[thread] = true
			if err := setTurn(thread, policy, slice); err != nil {
				slog.Warn("a time slice was not changed", "sandbox", p.ID, "error", err)
			}
		}
	}
}

// threads lists the shim's and, once it has a cgroup, the guest's.
func (p *Pod) threads() (ids []int) {
	guest, _ := os.ReadFile(filepath.Join(p.Group.Path, "cgroup.threads"))
	names := strings.Fields(string(guest))
	own, _ := os.ReadDir("/proc/self/task")
	for _, thread := range own {
		names = append(names, thread.Name())
	}
	for _, name := range names {
		if id, _ := strconv.Atoi(name); id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// setTurn leaves a thread's priority as it is, and a real-time or idle thread altogether. A slice of 0 is the kernel's own.
func setTurn(thread int, policy uint32, slice time.Duration) error {
	attributes, err := unix.SchedGetAttr(thread, 0)
	if err == nil && (attributes.Policy == unix.SCHED_NORMAL || attributes.Policy == unix.SCHED_BATCH) {
		attributes.Policy, attributes.Runtime = policy, uint64(slice)
		err = unix.SchedSetAttr(thread, attributes, 0)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("thread %d: %w", thread, err)
	}
	return nil
}
