package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"time"

	api "github.com/containerd/containerd/api/runtime/sandbox/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/shim/pod"
	"fastiov/packages/shim/podconfig"
)

// The names of the CRI's PodSandboxState.
const stateReady, stateNotReady = "SANDBOX_READY", "SANDBOX_NOTREADY"

// sandbox is containerd's sandbox API.
type sandbox struct{ *Service }

func (s sandbox) CreateSandbox(_ context.Context, in *api.CreateSandboxRequest) (*api.CreateSandboxResponse, error) {
	config, err := podconfig.Decode(in.GetOptions().GetValue())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(nodeapi.CheckID(in.SandboxID), pod.Check(config)); err != nil {
		return nil, fmt.Errorf("%w: %w", err, errdefs.ErrInvalidArgument)
	}
	config.NetworkNamespace, config.Dedicated = in.NetnsPath, s.options.Dedicated
	s.lock.Lock()
	defer s.lock.Unlock()
	s.config, s.encodedConfig, s.bundle = config, in.GetOptions().GetValue(), in.BundlePath
	return &api.CreateSandboxResponse{}, nil
}

func (s sandbox) StartSandbox(ctx context.Context, in *api.StartSandboxRequest) (*api.StartSandboxResponse, error) {
	s.lock.Lock()
	config, bundle := s.config, s.bundle
	s.config = nil
	s.lock.Unlock()
	if config == nil {
		return nil, fmt.Errorf("a sandbox is started once, after it is created: %w", errdefs.ErrFailedPrecondition)
	}
	// A shutdown, which follows when containerd gives up, must end the start and wait for its undoing.
	ctx, cancel := context.WithCancel(ctx)
	returned := make(chan struct{})
	defer close(returned)
	defer cancel()
	s.exit.RegisterCallback(func(ctx context.Context) error {
		cancel()
		<-returned
		return s.stop(ctx)
	})
	guest, err := pod.Start(ctx, in.SandboxID, bundle, config, s.options.Warm)
	if err != nil {
		return nil, err
	}
	if config.Dedicated {
		if err := s.listenForMoves(guest, s.encodedConfig); err != nil {
			return nil, errors.Join(err, guest.Stop(ctx))
		}
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	s.pod, s.startedAt = guest, time.Now()
	go s.awaitEnd(guest)
	// containerd wants an OCI configuration of the sandbox, to show to NRI plugins.
	spec, err := json.Marshal(specs.Spec{Version: specs.Version, Hostname: config.Hostname})
	return &api.StartSandboxResponse{
		Pid: uint32(guest.VMMPID()), CreatedAt: timestamppb.New(s.startedAt),
		Spec: &anypb.Any{TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/Spec", Value: spec},
	}, err
}

func (s sandbox) StopSandbox(ctx context.Context, _ *api.StopSandboxRequest) (*api.StopSandboxResponse, error) {
	err := s.stop(ctx)
	if err == nil {
		s.forgetAll()
	}
	return &api.StopSandboxResponse{}, err
}

func (s sandbox) ShutdownSandbox(ctx context.Context, _ *api.ShutdownSandboxRequest) (*api.ShutdownSandboxResponse, error) {
	// An exit now could come before the reply, and fail the pod's removal. containerd removes the bundle next.
	return &api.ShutdownSandboxResponse{}, s.stop(ctx)
}

func (s sandbox) WaitSandbox(ctx context.Context, _ *api.WaitSandboxRequest) (*api.WaitSandboxResponse, error) {
	guest, err := s.startedPod()
	if err != nil {
		return nil, err
	}
	select {
	case <-s.ended:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	out := &api.WaitSandboxResponse{ExitedAt: timestamppb.New(s.exitedAt)}
	if !errors.Is(guest.Cause(), pod.ErrStopped) {
		out.ExitStatus = handover.StatusKilled
	}
	return out, nil
}

func (s sandbox) SandboxStatus(_ context.Context, in *api.SandboxStatusRequest) (*api.SandboxStatusResponse, error) {
	out := &api.SandboxStatusResponse{SandboxID: in.SandboxID, State: stateNotReady}
	guest, _ := s.startedPod()
	if guest == nil {
		return out, nil
	}
	out.CreatedAt = timestamppb.New(s.startedAt)
	// containerd passes on only the keys that it knows.
	details := map[string]any{"processStatus": "running"}
	select {
	case <-s.ended:
		out.ExitedAt = timestamppb.New(s.exitedAt)
		details["processStatus"] = "stopped: " + guest.Cause().Error()
	default:
		out.State, out.Pid = stateReady, uint32(guest.VMMPID())
		details["pid"] = out.Pid
	}
	if in.Verbose {
		text, _ := json.Marshal(details)
		out.Info = map[string]string{"info": string(text)}
	}
	return out, nil
}

func (s sandbox) SandboxMetrics(context.Context, *api.SandboxMetricsRequest) (*api.SandboxMetricsResponse, error) {
	guest, err := s.startedPod()
	if err != nil {
		return nil, err
	}
	data, err := metrics(readCgroup(guest.Group.Path))
	return &api.SandboxMetricsResponse{Metrics: &types.Metric{ID: guest.ID, Timestamp: timestamppb.Now(), Data: data}}, err
}

func (sandbox) Platform(context.Context, *api.PlatformRequest) (*api.PlatformResponse, error) {
	return &api.PlatformResponse{Platform: &types.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH}}, nil
}

func (sandbox) PingSandbox(context.Context, *api.PingRequest) (*api.PingResponse, error) {
	return &api.PingResponse{}, nil
}

func (sandbox) UpdateSandbox(context.Context, *api.UpdateSandboxRequest) (*api.UpdateSandboxResponse, error) {
	return nil, fmt.Errorf("a guest keeps the size that it started with: %w", errdefs.ErrNotImplemented)
}
