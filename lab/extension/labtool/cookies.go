package main

import (
	"fmt"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// printCookies prints a line for each thread of a process. Only threads with the same cookie share a core.
func printCookies(pid string) error {
	threads, err := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		var cookie uint64
		switch _, _, errno := unix.Syscall6(unix.SYS_PRCTL, unix.PR_SCHED_CORE, unix.PR_SCHED_CORE_GET,
			uintptr(id), unix.PR_SCHED_CORE_SCOPE_THREAD, uintptr(unsafe.Pointer(&cookie)), 0); errno {
		case 0:
			fmt.Println(cookie)
		case unix.ESRCH:
		default:
			return fmt.Errorf("thread %d: %w", id, errno)
		}
	}
	return err
}
