package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/api/events"
	api "github.com/containerd/containerd/api/runtime/task/v3"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/handover"
	"fastiov/packages/shim/guestspec"
	"fastiov/packages/shim/pod"
	"fastiov/packages/shim/share"
)

// tasks is containerd's task API. This file has the calls that make, start and remove a process.
type tasks struct{ *Service }

func (t tasks) Create(ctx context.Context, in *api.CreateTaskRequest) (*api.CreateTaskResponse, error) {
	guest, err := t.startedPod()
	if err != nil {
		return nil, err
	}
	if in.Checkpoint != "" {
		return nil, fmt.Errorf("restoring a container: %w", errdefs.ErrNotImplemented)
	}
	defer guest.Timeline.Begin("create")()
	t.roster.RLock()
	defer t.roster.RUnlock()
	spec, err := readSpec(in.Bundle)
	if err != nil {
		return nil, err
	}
	p := &process{
		id: agentapi.ProcessID{Container: agentapi.ContainerID(in.ID)}, pod: guest, bundle: in.Bundle,
		stdio: &stdio{paths: [3]string{in.Stdin, in.Stdout, in.Stderr}, terminal: in.Terminal},
	}
	if err := p.identify(spec, in.Rootfs); err != nil {
		return nil, err
	}
	p.change.Lock()
	defer p.change.Unlock()
	if err := t.add(ctx, p); err != nil {
		return nil, err
	}
	request, err := createRequest(ctx, p, spec, in)
	if err == nil && !p.arrived {
		// Not cancelled with the caller: a container that the guest made unbeknown to us would stay.
		_, err = pod.Call(context.WithoutCancel(ctx), guest, agentapi.Create, request)
	}
	if err != nil {
		if guest.Cause() != nil {
			t.setTold()
		}
		t.forget(p.id)
		guest.Pin(in.ID, "")
		p.finish(handover.StatusKilled)
		return nil, errors.Join(err, guest.Share.Remove(string(p.cargo.ID)))
	}
	t.follow(p)
	t.publish("/tasks/create", &events.TaskCreate{
		ContainerID: in.ID, Bundle: in.Bundle, Rootfs: in.Rootfs, Pid: hostPID,
		IO: &events.TaskIO{Stdin: in.Stdin, Stdout: in.Stdout, Stderr: in.Stderr, Terminal: in.Terminal},
	})
	return &api.CreateTaskResponse{Pid: hostPID}, nil
}

func readSpec(bundle string) (*specs.Spec, error) {
	text, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	if err != nil {
		return nil, err
	}
	var spec specs.Spec
	if err := json.Unmarshal(text, &spec); err != nil {
		return nil, fmt.Errorf("reading the container's configuration: %w", err)
	}
	return &spec, nil
}

// createRequest shares the container's files with the guest, and describes the container in its terms.
func createRequest(ctx context.Context, p *process, spec *specs.Spec, in *api.CreateTaskRequest) (agentapi.CreateRequest, error) {
	request := agentapi.CreateRequest{Container: p.cargo.ID, Stdio: p.stdio.wanted()}
	root, err := p.pod.Share.AddRoot(string(p.cargo.ID), mount.FromProto(in.Rootfs))
	if err != nil {
		return request, err
	}
	if spec.Linux != nil {
		p.pin(spec.Linux.Resources)
	}
	addresses := p.pod.GuestAddresses()
	if len(addresses) > 0 {
		guestspec.DropHostVFIO(spec)
	}
	guestspec.AddHugePages(spec, p.pod.HugePages())
	request.SharePIDs, err = guestspec.Rewrite(spec, guestspec.Container{
		ID: p.cargo.ID, Root: root, SandboxPID: p.pod.VMMPID(), PodFiles: pod.Files,
		Share: func(volume share.Volume, destination string) (string, error) {
			path, err := p.shareVolume(volume, destination)
			request.Volumes = append(request.Volumes, path)
			return path, err
		},
	})
	if err != nil || p.arrived {
		return request, err
	}
	nodes, err := p.pod.VFIONodes(ctx)
	if err = errors.Join(err, guestspec.RenameDevices(spec.Process, addresses)); err != nil {
		return request, err
	}
	guestspec.AddDevices(spec, nodes)
	request.StandardDevices = guestspec.TakeStandardDeviceRule(spec.Linux.Resources)
	p.pod.Share.MakeMountPoints(string(p.cargo.ID), spec.Mounts)
	request.Config, err = json.Marshal(spec)
	return request, err
}

func (t tasks) Exec(ctx context.Context, in *api.ExecProcessRequest) (*emptypb.Empty, error) {
	first, err := t.find(in.ID, "")
	if err != nil {
		return nil, err
	}
	if first.currentStatus() != task.Status_RUNNING {
		return nil, fmt.Errorf("container %s is not running: %w", in.ID, errdefs.ErrFailedPrecondition)
	}
	spec, err := guestspec.RenameDevicesOfExec(in.GetSpec().GetValue(), first.pod.GuestAddresses())
	if err != nil {
		return nil, err
	}
	err = t.add(ctx, &process{
		id: agentapi.ProcessID{Container: first.id.Container, Exec: in.ExecID}, pod: first.pod, bundle: first.bundle, cargo: first.cargo,
		stdio:    &stdio{paths: [3]string{in.Stdin, in.Stdout, in.Stderr}, terminal: in.Terminal},
		execSpec: spec,
	})
	if err != nil {
		return nil, err
	}
	t.publish("/tasks/exec-added", &events.TaskExecAdded{ContainerID: in.ID, ExecID: in.ExecID})
	return &emptypb.Empty{}, nil
}

func (t tasks) Start(ctx context.Context, in *api.StartRequest) (*api.StartResponse, error) {
	p, err := t.find(in.ID, in.ExecID)
	if err != nil {
		return nil, err
	}
	start := t.startExec
	if p.arrived {
		start = t.announceStart
	} else if in.ExecID == "" {
		t.roster.RLock()
		defer t.roster.RUnlock()
		// The one gate for all of a pod's code: an exec needs a container that has come through it.
		end := p.pod.Timeline.Begin("wait-network")
		err := p.pod.WaitNetwork(ctx)
		if end(); err != nil {
			t.setTold()
			return nil, err
		}
		start = t.startContainer
	}
	err = p.transition(task.Status_CREATED, task.Status_RUNNING, func() error { return start(context.WithoutCancel(ctx), p) })
	return &api.StartResponse{Pid: hostPID}, err
}

func (t tasks) startContainer(ctx context.Context, p *process) error {
	defer p.pod.Timeline.Begin("start")()
	if _, err := pod.Call(ctx, p.pod, agentapi.Start, p.cargo.ID); err != nil {
		return err
	}
	p.pod.Settle()
	return t.announceStart(ctx, p)
}

func (t tasks) announceStart(_ context.Context, p *process) error {
	t.publish("/tasks/start", &events.TaskStart{ContainerID: string(p.id.Container), Pid: hostPID})
	return nil
}

func (t tasks) startExec(ctx context.Context, p *process) error {
	request := agentapi.ExecRequest{ID: p.inGuest(), Process: p.execSpec, Stdio: p.stdio.wanted()}
	if _, err := pod.Call(ctx, p.pod, agentapi.Exec, request); err != nil {
		p.abandon()
		return err
	}
	t.follow(p)
	t.publish("/tasks/exec-started", &events.TaskExecStarted{ContainerID: string(p.id.Container), ExecID: p.id.Exec, Pid: hostPID})
	return nil
}

// abandon ends an exec that never ran, so that nobody waits for it. The caller holds change.
func (p *process) abandon() {
	p.stdio.close()
	p.finish(handover.StatusKilled)
}

func (t tasks) Delete(ctx context.Context, in *api.DeleteRequest) (*api.DeleteResponse, error) {
	p, err := t.find(in.ID, in.ExecID)
	if err != nil {
		return nil, err
	}
	if in.ExecID == "" && p.pod.Cause() == nil {
		t.roster.RLock()
		defer t.roster.RUnlock()
		// containerd asks again if it has given up meanwhile.
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.pod.CallTimeout())
	defer cancel()
	if err := p.stopIfUnstarted(ctx); err != nil {
		return nil, err
	}
	p.stdio.drain(ctx)
	if _, err := pod.Call(ctx, p.pod, agentapi.Delete, p.inGuest()); err != nil && p.pod.Cause() == nil {
		// The process has ended, so what is left in the guest costs only this pod.
		slog.Warn("the guest did not remove a process", "sandbox", p.pod.ID, "process", p.id, "error", err)
	}
	status, exitedAt := p.exit()
	if in.ExecID == "" {
		p.pod.Pin(in.ID, "")
		if err := p.pod.Share.Remove(string(p.cargo.ID)); err != nil {
			return nil, err
		}
		t.publish("/tasks/delete", &events.TaskDelete{ContainerID: in.ID, Pid: hostPID, ExitStatus: status, ExitedAt: exitedAt})
	}
	t.forget(p.id)
	return &api.DeleteResponse{Pid: hostPID, ExitStatus: status, ExitedAt: exitedAt}, nil
}

// stopIfUnstarted returns once the process has exited. One that runs is not ours to stop.
func (p *process) stopIfUnstarted(ctx context.Context) error {
	if status := p.currentStatus(); status == task.Status_CREATED {
		// A Create that was cancelled goes on, and until it has ended the guest has nothing to kill.
		p.awaitChange()
		_ = p.signal(ctx, unix.SIGKILL, false)
	} else if status != task.Status_STOPPED && p.pod.Cause() == nil {
		return fmt.Errorf("the process is %s: %w", status, errdefs.ErrFailedPrecondition)
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
