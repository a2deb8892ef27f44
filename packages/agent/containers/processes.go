package containers

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

type process struct {
	child *reaper.Child
	stdio *stdio
	// ended is closed once exit is set.
	ended chan struct{}
	exit  agentapi.Exit
}

// follow keeps track of a process that crun has made, to its end.
func (s *Set) follow(id agentapi.ProcessID, child *reaper.Child, streams *stdio) {
	p := &process{child: child, stdio: streams, ended: make(chan struct{})}
	s.lock.Lock()
	s.processes[id] = p
	s.lock.Unlock()
	go func() {
		<-child.Ended
		p.exit.Status = child.Status
		if id.Exec == "" {
			// In a shared PID namespace, the rest of the container would live on.
			_ = signalAll(id.Container, unix.SIGKILL)
			p.exit.OOMKilled = wasOOMKilled(id.Container)
		}
		streams.finish()
		close(p.ended)
	}()
}

func (s *Set) find(id agentapi.ProcessID) (*process, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if p, known := s.processes[id]; known {
		return p, nil
	}
	return nil, rpc.Errorf(agentapi.CodeNotFound, "the guest has no process %v", id)
}

// Exec starts another process in a container.
func (s *Set) Exec(in agentapi.ExecRequest) error {
	child, streams, err := s.crun.launch(s.nameOf(in.ID.Container), in.Stdio, &document{"--process", in.Process}, "exec", "--detach")
	if err == nil {
		s.follow(in.ID, child, streams)
	}
	return err
}

// EndExecs kills and forgets the processes of Exec.
func (s *Set) EndExecs() {
	s.lock.Lock()
	defer s.lock.Unlock()
	for id, p := range s.processes {
		if id.Exec != "" {
			_ = p.child.Signal(unix.SIGKILL) // It may have ended.
			p.stdio.close()
			delete(s.processes, id)
		}
	}
}

// Wait returns how a process ended.
func (s *Set) Wait(ctx context.Context, id agentapi.ProcessID) (agentapi.Exit, error) {
	p, err := s.find(id)
	if err != nil {
		return agentapi.Exit{}, err
	}
	select {
	case <-p.ended:
		return p.exit, nil
	case <-ctx.Done():
		return agentapi.Exit{}, ctx.Err()
	}
}

// Signal signals a process, or all of its container.
func (s *Set) Signal(in agentapi.SignalRequest) error {
	p, err := s.find(in.ID)
	if err != nil {
		return err
	}
	if in.All && in.ID.Exec == "" {
		return signalAll(in.ID.Container, unix.Signal(in.Signal))
	}
	if err = p.child.Signal(unix.Signal(in.Signal)); errors.Is(err, os.ErrProcessDone) {
		return rpc.Errorf(agentapi.CodeNotFound, "the process has already finished")
	}
	return err
}

// Resize sets the size of a process's terminal, if it has one.
func (s *Set) Resize(in agentapi.ResizeRequest) error {
	p, err := s.find(in.ID)
	if err != nil {
		return err
	}
	return p.stdio.resize(in.Columns, in.Rows)
}

// Attach returns the function that carries one of a process's streams.
func (s *Set) Attach(in agentapi.AttachRequest) (func(io.ReadWriter), error) {
	p, err := s.find(in.ID)
	if err != nil {
		return nil, err
	}
	return p.stdio.carrier(in)
}
