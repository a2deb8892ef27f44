// Package quiet lets the Go runtime's monitor thread oversleep. While a program has work, that thread
// wakes every 20 µs, and on a busy node each wake-up takes a processor from a guest.
package quiet

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Slack is how late a quiet timer may be.
const Slack = time.Millisecond

// Children loosens all timers of the programs that this goroutine starts from now on.
func Children() error {
	runtime.LockOSThread()
	return unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(Slack), 0, 0, 0)
}

// Precisely runs start, and gives the programs that it starts the kernel's usual timers.
func Precisely[T any](start func() (T, error)) (none T, _ error) {
	const usualSlack = 50 * time.Microsecond
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usualSlack), 0, 0, 0); err != nil {
		return none, err
	}
	return start()
}

// Monitor loosens the timers of this program's monitor thread. The threads that it makes inherit that,
// and so would their children: start a workload with Precisely.
func Monitor(slack time.Duration) error {
	tasks, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	var threads []int
	for _, task := range tasks {
		thread, _ := strconv.Atoi(task.Name())
		threads = append(threads, thread)
	}
	// The runtime starts the monitor before any other thread.
	slices.Sort(threads)
	return os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", threads[1]), strconv.AppendInt(nil, slack.Nanoseconds(), 10), 0)
}
