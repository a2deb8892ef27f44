package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/pkg/shim"
	"google.golang.org/protobuf/types/known/anypb"

	"fastiov/packages/internal/handover"
	"fastiov/packages/shim/pod"
)

// actions are the short-lived uses of the shim, which the launcher passes on from containerd.
type actions struct{}

func (actions) Name() string { return "io.containerd.fastiov.v2" }

func (a actions) Info(context.Context, io.Reader) (*types.RuntimeInfo, error) {
	// containerd offers recursively read-only mounts only if it finds this option.
	return &types.RuntimeInfo{Name: a.Name(), Features: &anypb.Any{
		TypeUrl: "types.containerd.io/opencontainers/runtime-spec/1/features/Features", Value: []byte(`{"mountOptions": ["rro"]}`),
	}}, nil
}

func (actions) Start(context.Context, *bootstrap.BootstrapParams) (*bootstrap.BootstrapResult, error) {
	return nil, errors.New("a shim is started by its launcher, /usr/bin/containerd-shim-fastiov-v2")
}

// Stop cleans up after a shim that left a guest behind.
func (actions) Stop(ctx context.Context, id string) (shim.StopStatus, error) {
	options, _ := ctx.Value(shim.OptsKey{}).(shim.Opts)
	bundle := cmp.Or(options.BundlePath, ".")
	return shim.StopStatus{ExitStatus: handover.StatusKilled, ExitedAt: time.Now()}, pod.CleanUp(ctx, id, bundle)
}
