// Package process follows processes that are not the caller's children, even across its restarts.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ID names one process for as long as the node is up: a pid alone can be used again.
// The zero ID names none, and counts as exited.
type ID struct {
	PID int `json:"pid"`
	// Started is in clock ticks since the boot.
	Started uint64 `json:"started"`
}

// ErrGone reports a pid that no process has.
var ErrGone = errors.New("no such process")

// Find returns the ID of the process that has pid now.
func Find(pid int) (ID, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return ID{}, ErrGone
	}
	if err != nil {
		return ID{}, err
	}
	// The second field, the command's name, can hold anything. The start time is the 22nd.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 20 {
		return ID{}, fmt.Errorf("/proc/%d/stat has no start time", pid)
	}
	started, err := strconv.ParseUint(string(fields[19]), 10, 64)
	return ID{pid, started}, err
}

// open returns a pidfd, or ErrGone.
func (id ID) open() (int, error) {
	if id.PID <= 0 {
		return 0, ErrGone
	}
	fd, openErr := unix.PidfdOpen(id.PID, unix.PIDFD_NONBLOCK)
	// If the pid is still this process's after the open, it was during the open.
	now, err := Find(id.PID)
	if err == nil && now != id || errors.Is(openErr, unix.ESRCH) {
		err = ErrGone
	}
	if err != nil && openErr == nil {
		_ = unix.Close(fd)
	}
	return fd, errors.Join(err, openErr)
}

func exited(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// Exited reports whether all of the process's threads have ended. In doubt, they have not.
func (id ID) Exited() bool {
	fd, err := id.open()
	if err != nil {
		return errors.Is(err, ErrGone)
	}
	defer func() { _ = unix.Close(fd) }()
	return exited(uintptr(fd))
}

// Wait returns nil once the process has exited, or ctx's error. It holds no thread meanwhile.
func (id ID) Wait(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := id.poll(ctx); err == nil || errors.Is(err, ErrGone) {
			return nil
		}
		// A lack of descriptors or memory passes, and says nothing about the process.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return ctx.Err()
}

func (id ID) poll(ctx context.Context) error {
	fd, err := id.open()
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(exited)
}

// Kill sends SIGKILL, unless the process has gone.
func (id ID) Kill() error {
	fd, err := id.open()
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
		err = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
	}
	if errors.Is(err, ErrGone) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}
