package boot

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"
)

// QuietRuntime lets the Go runtime's monitor thread oversleep. Whenever the agent has work, that thread
// wakes every 20 µs, and in a guest each of its timers is two exits to the host.
// Only that thread is changed, since containers would inherit the slack of any other.
func QuietRuntime() error {
	tasks, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	var threads []int
	for _, task := range tasks {
		thread, _ := strconv.Atoi(task.Name())
		threads = append(threads, thread)
	}
	// With a spare processor, no call needs the monitor to get past another's system call.
	runtime.GOMAXPROCS(2)
	// The runtime starts the monitor before any other thread.
	slices.Sort(threads)
	const slack = 10 * time.Millisecond
	return os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", threads[1]), strconv.AppendInt(nil, slack.Nanoseconds(), 10), 0)
}
