package jail

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// OnSpareThread runs work on a thread that ends with it, so that work may change the thread for good.
func OnSpareThread(work func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		// The first thread never ends, and stands for the whole process in /proc. While it is held, another is picked.
		defer runtime.UnlockOSThread()
		result <- OnSpareThread(work)
	}()
	return <-result
}

// InNetwork runs work in a network namespace. The sockets and taps that it opens stay there.
func InNetwork(namespace *os.File, work func() error) error {
	return OnSpareThread(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering %s: %w", namespace.Name(), err)
		}
		return work()
	})
}
