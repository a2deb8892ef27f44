package service

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/containerd/containerd/api/events"
	api "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/shim/guestspec"
	"fastiov/packages/shim/pod"
)

// The task API's calls that watch or steer a process.

var errFinished = fmt.Errorf("process already finished: %w", errdefs.ErrNotFound)

// onProcess answers a call that has no reply.
func (t tasks) onProcess(container, exec string, work func(*process) error) (*emptypb.Empty, error) {
	p, err := t.find(container, exec)
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, work(p)
}

func (t tasks) State(_ context.Context, in *api.StateRequest) (*api.StateResponse, error) {
	p, err := t.find(in.ID, in.ExecID)
	if err != nil {
		return nil, err
	}
	out := &api.StateResponse{
		ID: in.ID, ExecID: in.ExecID, Bundle: p.bundle, Pid: hostPID, Status: p.currentStatus(), Terminal: p.stdio.terminal,
		Stdin: p.stdio.paths[agentapi.Stdin], Stdout: p.stdio.paths[agentapi.Stdout], Stderr: p.stdio.paths[agentapi.Stderr],
	}
	if out.Status == task.Status_STOPPED {
		<-p.exited
		out.ExitStatus, out.ExitedAt = p.exit()
	}
	return out, nil
}

func (t tasks) Wait(ctx context.Context, in *api.WaitRequest) (*api.WaitResponse, error) {
	p, err := t.find(in.ID, in.ExecID)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.exited:
		status, exitedAt := p.exit()
		return &api.WaitResponse{ExitStatus: status, ExitedAt: exitedAt}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t tasks) Kill(ctx context.Context, in *api.KillRequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, in.ExecID, func(p *process) error { return p.signal(ctx, unix.Signal(in.Signal), in.All) })
}

func (p *process) signal(ctx context.Context, signal unix.Signal, all bool) error {
	if p.id.Exec != "" {
		neverRan := p.transition(task.Status_CREATED, task.Status_STOPPED, func() error {
			p.abandon()
			return nil
		}) == nil
		if neverRan {
			return nil
		}
	}
	if p.currentStatus() == task.Status_STOPPED {
		return errFinished
	}
	if signal == unix.SIGKILL && p.id.Exec == "" {
		go p.insistOnExit()
		// The pod now depends on this signal, so it is sent even if the caller has gone.
		ctx = context.WithoutCancel(ctx)
	}
	_, err := pod.Call(ctx, p.pod, agentapi.Signal, agentapi.SignalRequest{ID: p.inGuest(), Signal: int(signal), All: all})
	if err != nil && p.pod.Cause() != nil {
		return errFinished
	}
	return err
}

// insistOnExit ends the pod if a killed container stays. containerd stops a sandbox only after its
// containers, so a guest could otherwise keep its VF and its memory for ever.
func (p *process) insistOnExit() {
	select {
	case <-p.exited:
	case <-time.After(p.pod.CallTimeout()):
		p.pod.Fail(fmt.Errorf("container %s outlived SIGKILL by %s", p.id.Container, p.pod.CallTimeout()))
	}
}

func (t tasks) ResizePty(ctx context.Context, in *api.ResizePtyRequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, in.ExecID, func(p *process) error {
		_, err := pod.Call(ctx, p.pod, agentapi.Resize, agentapi.ResizeRequest{ID: p.inGuest(), Columns: uint16(in.Width), Rows: uint16(in.Height)})
		return err
	})
}

func (t tasks) CloseIO(_ context.Context, in *api.CloseIORequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, in.ExecID, func(p *process) error {
		if in.Stdin {
			p.stdio.closeInput()
		}
		return nil
	})
}

func (t tasks) Pause(ctx context.Context, in *api.PauseRequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, "", func(p *process) error {
		return p.transition(task.Status_RUNNING, task.Status_PAUSED, func() error {
			_, err := pod.Call(ctx, p.pod, agentapi.Pause, p.cargo.ID)
			if err == nil {
				t.publish("/tasks/paused", &events.TaskPaused{ContainerID: in.ID})
			}
			return err
		})
	})
}

func (t tasks) Resume(ctx context.Context, in *api.ResumeRequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, "", func(p *process) error {
		return p.transition(task.Status_PAUSED, task.Status_RUNNING, func() error {
			_, err := pod.Call(ctx, p.pod, agentapi.Resume, p.cargo.ID)
			if err == nil {
				t.publish("/tasks/resumed", &events.TaskResumed{ContainerID: in.ID})
			}
			return err
		})
	})
}

func (t tasks) Update(ctx context.Context, in *api.UpdateTaskRequest) (*emptypb.Empty, error) {
	return t.onProcess(in.ID, "", func(p *process) error {
		var resources specs.LinuxResources
		if err := json.Unmarshal(in.GetResources().GetValue(), &resources); err != nil {
			return fmt.Errorf("decoding the limits: %w", err)
		}
		p.pin(&resources)
		guestspec.Resources(&resources)
		resources.Devices = nil
		text, err := json.Marshal(resources)
		if err == nil {
			_, err = pod.Call(ctx, p.pod, agentapi.Update, agentapi.UpdateRequest{Container: p.cargo.ID, Resources: text})
		}
		return err
	})
}

// pin must come before the host's CPU numbers are dropped from the limits.
func (p *process) pin(resources *specs.LinuxResources) {
	if resources != nil && resources.CPU != nil && resources.CPU.Cpus != "" {
		p.pod.Pin(string(p.id.Container), resources.CPU.Cpus)
	}
}

func (t tasks) Stats(ctx context.Context, in *api.StatsRequest) (*api.StatsResponse, error) {
	p, err := t.find(in.ID, "")
	if err != nil {
		return nil, err
	}
	// containerd asks each container in turn, so one hung guest must not use up the time of all.
	ctx, cancel := context.WithTimeout(ctx, p.pod.CallTimeout()/15)
	defer cancel()
	files, err := pod.Call(ctx, p.pod, agentapi.Stats, p.cargo.ID)
	if err != nil {
		return nil, err
	}
	data, err := metrics(files)
	return &api.StatsResponse{Stats: data}, err
}

func (t tasks) Pids(_ context.Context, in *api.PidsRequest) (*api.PidsResponse, error) {
	_, err := t.find(in.ID, "")
	return &api.PidsResponse{Processes: []*task.ProcessInfo{{Pid: hostPID}}}, err
}

// Connect is also how containerd finds the shim again after a restart, by the sandbox's id.
func (tasks) Connect(context.Context, *api.ConnectRequest) (*api.ConnectResponse, error) {
	return &api.ConnectResponse{ShimPid: hostPID, TaskPid: hostPID}, nil
}

// Shutdown follows each container's removal. The shim stays for as long as it has a sandbox.
func (t tasks) Shutdown(context.Context, *api.ShutdownRequest) (*emptypb.Empty, error) {
	t.lock.Lock()
	defer t.lock.Unlock()
	if t.bundle == "" {
		t.exit.Shutdown()
	}
	return &emptypb.Empty{}, nil
}

func (tasks) Checkpoint(context.Context, *api.CheckpointTaskRequest) (*emptypb.Empty, error) {
	return nil, fmt.Errorf("checkpointing a container: %w", errdefs.ErrNotImplemented)
}
