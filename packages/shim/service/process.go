package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"google.golang.org/protobuf/types/known/timestamppb"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/shim/pod"
)

// hostPID stands in for the pid of every process: the guest's own would name a stranger on the host.
var hostPID = uint32(os.Getpid())

// process is a container's first process, or one that was added to it.
type process struct {
	id     agentapi.ProcessID
	pod    *pod.Pod
	bundle string
	stdio  *stdio
	// cargo and files are the container's. arrived is set if it ran in the guest before it was made here.
	cargo   moving.Container
	files   moving.Files
	arrived bool
	// execSpec is the OCI process of an exec, which the guest learns of only when it starts.
	execSpec []byte

	// change is held across a call that changes the state, so that its event precedes the exit's.
	change sync.Mutex
	// exited is closed once exitStatus and exitedAt are set.
	exited     chan struct{}
	exitStatus uint32
	exitedAt   time.Time

	lock   sync.Mutex
	status task.Status
}

func (p *process) currentStatus() task.Status {
	p.lock.Lock()
	defer p.lock.Unlock()
	return p.status
}

func (p *process) setStatus(status task.Status) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.status = status
}

// transition runs work if the process is in one state, and then puts it in another.
func (p *process) transition(from, to task.Status, work func() error) error {
	p.change.Lock()
	defer p.change.Unlock()
	if status := p.currentStatus(); status != from {
		if cause := p.pod.Cause(); cause != nil {
			return cause
		}
		return fmt.Errorf("the process is %s, and not %s: %w", status, from, errdefs.ErrFailedPrecondition)
	}
	if err := work(); err != nil {
		return err
	}
	p.setStatus(to)
	return nil
}

// awaitChange returns once the call that is changing the state, if there is one, has ended.
func (p *process) awaitChange() {
	p.change.Lock()
	defer p.change.Unlock()
}

// finish records the exit. The caller holds change.
func (p *process) finish(status uint32) {
	p.exitStatus, p.exitedAt = status, time.Now()
	p.setStatus(task.Status_STOPPED)
	close(p.exited)
}

// exit returns the status and the time of the exit, or nothing if that is yet to come.
func (p *process) exit() (uint32, *timestamppb.Timestamp) {
	select {
	case <-p.exited:
		return p.exitStatus, timestamppb.New(p.exitedAt)
	default:
		return 0, nil
	}
}

// add registers a process, and opens its streams.
func (s *Service) add(ctx context.Context, p *process) error {
	err := nodeapi.CheckID(string(p.id.Container))
	if err == nil && p.id.Exec != "" {
		err = nodeapi.CheckID(p.id.Exec)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", err, errdefs.ErrInvalidArgument)
	}
	if err := p.stdio.open(ctx); err != nil {
		return err
	}
	p.exited, p.status = make(chan struct{}), task.Status_CREATED
	s.lock.Lock()
	defer s.lock.Unlock()
	if _, taken := s.processes[p.id]; taken {
		p.stdio.close()
		return fmt.Errorf("process %v: %w", p.id, errdefs.ErrAlreadyExists)
	}
	s.processes[p.id] = p
	return nil
}

func (s *Service) find(container, exec string) (*process, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if p, known := s.processes[agentapi.ProcessID{Container: agentapi.ContainerID(container), Exec: exec}]; known {
		return p, nil
	}
	return nil, fmt.Errorf("container %s, process %q: %w", container, exec, errdefs.ErrNotFound)
}

// forget drops a process and, if it is a container's first, the container's others.
func (s *Service) forget(id agentapi.ProcessID) {
	s.forgetEach(func(other agentapi.ProcessID) bool {
		return other == id || id.Exec == "" && other.Container == id.Container
	})
}

// forgetAll is for a sandbox that has been stopped, which comes after its tasks are deleted. But containerd loses track
// of a task whose creation is cancelled just as it succeeds, and refuses to remove the pod while the shim knows that task.
func (s *Service) forgetAll() { s.forgetEach(func(agentapi.ProcessID) bool { return true }) }

func (s *Service) forgetEach(matches func(agentapi.ProcessID) bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for id, p := range s.processes {
		if matches(id) {
			p.stdio.close()
			delete(s.processes, id)
		}
	}
}

// follow carries the streams of a process that exists in the guest, and reports its end.
func (s *Service) follow(p *process) {
	p.stdio.carry(p.pod, p.inGuest())
	go func() {
		exit, err := p.pod.Wait(p.inGuest())
		if err != nil {
			slog.Debug("a process was lost with its guest", "sandbox", p.pod.ID, "process", p.id, "error", err)
			exit.Status = handover.StatusKilled
		}
		p.change.Lock()
		defer p.change.Unlock()
		container := string(p.id.Container)
		if exit.OOMKilled {
			s.publish("/tasks/oom", &events.TaskOOM{ContainerID: container})
		}
		p.finish(exit.Status)
		s.publish("/tasks/exit", &events.TaskExit{
			ContainerID: container, ID: cmp.Or(p.id.Exec, container), Pid: hostPID,
			ExitStatus: p.exitStatus, ExitedAt: timestamppb.New(p.exitedAt),
		})
	}()
}
