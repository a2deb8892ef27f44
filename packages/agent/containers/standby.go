package containers

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
)

// standbyName is what crun calls the standby's container. No id begins like it.
const standbyName = "_standby"

// usualStdio is what a container gets that asks for no input and no terminal.
var usualStdio = agentapi.Stdio{Attached: [3]bool{agentapi.Stdout: true, agentapi.Stderr: true}}

// standby is a "crun create" that has been loaded, and waits to read its configuration from a FIFO.
type standby struct {
	fifo *os.File
	// ended is closed once crun has exited, and the rest is set.
	ended   chan struct{}
	child   *reaper.Child
	streams *stdio
	err     error
}

// standBy returns once crun waits.
func (c crun) standBy() (*standby, error) {
	config := configOf(standbyName)
	if err := errors.Join(os.MkdirAll(filepath.Dir(config), 0o700), unix.Mkfifo(config, 0o600)); err != nil {
		return nil, err
	}
	s := &standby{ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.child, s.streams, s.err = c.create(standbyName, usualStdio)
	}()
	opened := make(chan error, 1)
	go func() {
		var err error
		s.fifo, err = os.OpenFile(config, os.O_WRONLY, 0)
		// crun reads the path a second time, and must then find a file.
		opened <- errors.Join(err, os.Remove(config))
	}()
	select {
	case err := <-opened:
		return s, err
	case <-s.ended:
		return nil, fmt.Errorf("crun did not wait for its configuration: %w", s.err)
	}
}

// create lets crun go on. The configuration must be in the bundle too.
func (s *standby) create(config []byte) (*reaper.Child, *stdio, error) {
	// If this fails, so does crun, which says why.
	_, _ = s.fifo.Write(config)
	s.dismiss()
	return s.child, s.streams, s.err
}

// dismiss ends the configuration, and waits for crun. One that has got none fails.
func (s *standby) dismiss() {
	_ = s.fifo.Close()
	<-s.ended
}
