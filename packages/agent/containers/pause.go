package containers

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
)

// PauseName is the name under which the agent runs as PID 1 of the pod's shared PID namespace.
const PauseName = "pause"

// emptyFolder becomes the root of that process, which containers can see.
const emptyFolder = "/run/empty"

func makePIDNamespace(children *reaper.Reaper) error {
	if err := os.Mkdir(emptyFolder, 0o555); err != nil {
		return err
	}
	report, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	child, err := children.Adopt(func() (int, error) {
		defer reporter.Close()
		return syscall.ForkExec("/proc/self/exe", []string{PauseName}, &syscall.ProcAttr{
			Files: []uintptr{0, 1, reporter.Fd()},
			Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID},
		})
	})
	if err != nil {
		return err
	}
	if failure, _ := io.ReadAll(report); len(failure) > 0 {
		return fmt.Errorf("%s", failure)
	}
	// If the guest's memory ran out and this were killed, no container could ever start again.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", child.PID), []byte("-1000"), 0); err != nil {
		return err
	}
	return os.Symlink(fmt.Sprintf("/proc/%d/ns/pid", child.PID), agentapi.PodPIDNamespace)
}

// HoldPIDNamespace keeps the namespace alive. It closes its standard error once it is in place,
// and returns only if it could not get there.
func HoldPIDNamespace() error {
	// No container's signal may end it, and with SIGCHLD ignored the kernel reaps the orphans.
	signal.Ignore()
	if err := unix.Chroot(emptyFolder); err != nil {
		return err
	}
	if err := unix.Chdir("/"); err != nil {
		return err
	}
	_ = unix.Close(unix.Stderr)
	for {
		_ = unix.Pause()
	}
}
