// Package reaper collects every child of this process, and tells those who care how it ended.
package reaper

import (
	"errors"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// Reaper is the only caller of wait in the process.
type Reaper struct {
	// lock is held while reaping, so a pid in children is never another process's.
	lock     sync.Mutex
	children map[int]*Child
	// A child can end before its pid is known. While any Adopt runs, such ends are kept in unclaimed.
	adopting  int
	unclaimed map[int]uint32
}

// Child is a process that the Reaper watches.
type Child struct {
	PID int
	// Ended is closed once Status is set: the exit code, or 128 and the number of the signal.
	Ended  chan struct{}
	Status uint32
	reaper *Reaper
}

// Start begins to reap.
func Start() *Reaper {
	r := &Reaper{children: map[int]*Child{}, unclaimed: map[int]uint32{}}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGCHLD)
	go func() {
		for range signals {
			r.reap()
		}
	}()
	return r
}

func (r *Reaper) reap() {
	r.lock.Lock()
	defer r.lock.Unlock()
	for {
		var wait unix.WaitStatus
		pid, err := unix.Wait4(-1, &wait, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		status := uint32(wait.ExitStatus())
		if wait.Signaled() {
			status = 128 + uint32(wait.Signal())
		}
		if child, watched := r.children[pid]; watched {
			delete(r.children, pid)
			child.end(status)
		} else if r.adopting > 0 {
			r.unclaimed[pid] = status
		}
	}
}

// Adopt watches the child, or the orphan, that launch leaves behind.
func (r *Reaper) Adopt(launch func() (pid int, err error)) (*Child, error) {
	r.lock.Lock()
	r.adopting++
	r.lock.Unlock()

	pid, err := launch()

	r.lock.Lock()
	defer r.lock.Unlock()
	status, ended := r.unclaimed[pid]
	delete(r.unclaimed, pid)
	if r.adopting--; r.adopting == 0 {
		clear(r.unclaimed)
	}
	if err != nil {
		return nil, err
	}
	child := &Child{PID: pid, Ended: make(chan struct{}), reaper: r}
	if ended {
		child.end(status)
	} else {
		r.children[pid] = child
	}
	return child, nil
}

func (c *Child) end(status uint32) {
	c.Status = status
	close(c.Ended)
}

// Signal sends a signal, or returns os.ErrProcessDone.
func (c *Child) Signal(number unix.Signal) error {
	c.reaper.lock.Lock()
	defer c.reaper.lock.Unlock()
	if c.reaper.children[c.PID] != c {
		return os.ErrProcessDone
	}
	return unix.Kill(c.PID, number)
}
