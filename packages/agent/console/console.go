// Package console gives the node's operator a shell in the guest, outside all containers.
package console

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

// Console refuses every caller until it is Enabled.
type Console struct {
	Children *reaper.Reaper
	Enabled  atomic.Bool
}

// Open returns the function that takes the shell's program from a stream, and then carries its terminal.
func (c *Console) Open(in agentapi.ConsoleRequest) (func(io.ReadWriter), error) {
	if !c.Enabled.Load() {
		return nil, errors.New("the pod was started without debug_console_enabled")
	}
	return func(host io.ReadWriter) {
		if err := c.run(in, host); err != nil {
			fmt.Fprintf(host, "the debug console: %v\r\n", err)
		}
	}, nil
}

func (c *Console) run(in agentapi.ConsoleRequest, host io.ReadWriter) error {
	memory, err := unix.MemfdCreate("shell", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	program := os.NewFile(uintptr(memory), "shell")
	defer program.Close()
	if _, err := io.CopyN(program, host, in.ProgramSize); err != nil {
		return err
	}
	master, terminal, err := openTerminal(in.Columns, in.Rows)
	if err != nil {
		return fmt.Errorf("opening a terminal: %w", err)
	}
	// This hangs the shell up.
	defer master.Close()
	_, err = c.Children.Adopt(func() (int, error) {
		defer terminal.Close()
		return syscall.ForkExec(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), memory), []string{"sh"}, &syscall.ProcAttr{
			Dir: "/", Env: []string{"TERM=" + in.Terminal}, Files: []uintptr{terminal.Fd(), terminal.Fd(), terminal.Fd()},
			Sys: &syscall.SysProcAttr{Setsid: true, Setctty: true},
		})
	})
	if err == nil {
		rpc.Join(host, master)
	}
	return err
}

func openTerminal(columns, rows uint16) (master, terminal *os.File, _ error) {
	// Containers mount their own, so the guest has needed none.
	if unix.Access("/dev/pts/ptmx", unix.F_OK) != nil {
		if err := errors.Join(os.MkdirAll("/dev/pts", 0o755), unix.Mount("devpts", "/dev/pts", "devpts", 0, "")); err != nil {
			return nil, nil, err
		}
	}
	fd, err := unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: columns, Row: rows}))
	if err == nil {
		terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "terminal"), terminal, nil
}
