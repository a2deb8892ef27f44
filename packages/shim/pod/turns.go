package pod

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// startSlice is the longest turn on a processor that the scheduler grants.
const startSlice = 100 * time.Millisecond

// TakeLongTurns is for the goroutine that launches a shim, from which the guest's processes inherit it.
// Pods that start together then stop evicting each other from the caches, and a pod that already runs,
// with its shorter turns, may preempt them. No share of the processors changes.
func TakeLongTurns() error {
	runtime.LockOSThread()
	return setSlice(0, startSlice)
}

// Settle ends the long turns, once the pod's first workload runs.
func (p *Pod) Settle() {
	p.settled.Do(func() {
		guest, err := os.ReadFile(filepath.Join(p.Group.Path, "cgroup.threads"))
		threads := strings.Fields(string(guest))
		own, ownErr := os.ReadDir("/proc/self/task")
		for _, thread := range own {
			threads = append(threads, thread.Name())
		}
		for _, thread := range threads {
			if id, _ := strconv.Atoi(thread); id > 0 {
				err = errors.Join(err, setSlice(id, 0))
			}
		}
		if err = errors.Join(err, ownErr); err != nil && p.Cause() == nil {
			slog.Warn("the pod keeps its long turns", "sandbox", p.ID, "error", err)
		}
	})
}

// setSlice leaves a thread's policy and priority as they are. A slice of 0 is the kernel's own.
func setSlice(thread int, slice time.Duration) error {
	attributes, err := unix.SchedGetAttr(thread, 0)
	if err == nil && attributes.Policy == unix.SCHED_NORMAL {
		attributes.Runtime = uint64(slice)
		err = unix.SchedSetAttr(thread, attributes, 0)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("setting the time slice of thread %d: %w", thread, err)
	}
	return nil
}
