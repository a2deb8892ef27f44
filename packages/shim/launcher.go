package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/quiet"
	"fastiov/packages/shim/pod"
	"fastiov/packages/shim/service"
)

// listenerDescriptor is where containerd's shim package expects the socket to serve.
const listenerDescriptor = 3

// launcher is the short-lived part of the shim: containerd runs it to start a shim, and after one has gone.
type launcher struct{}

func (launcher) Name() string { return "io.containerd.fastiov.v2" }

func (l launcher) Info(context.Context, io.Reader) (*types.RuntimeInfo, error) {
	return &types.RuntimeInfo{Name: l.Name()}, nil
}

func (launcher) Start(ctx context.Context, params *bootstrap.BootstrapParams) (*bootstrap.BootstrapResult, error) {
	collectLazily()
	id, containerd := params.GetInstanceID(), params.GetContainerdGrpcAddress()
	if err := nodeapi.CheckID(id); err != nil {
		return nil, err
	}
	folder := cmp.Or(params.GetSocketDir(), filepath.Join(defaults.DefaultStateDir, "s"))
	address, err := shim.CreateSocketAddress(ctx, folder, containerd, id, false)
	if err != nil {
		return nil, err
	}
	if err := spawn(ctx, address, "-id", id, "-address", containerd); err != nil {
		return nil, fmt.Errorf("starting the shim: %w", err)
	}
	return &bootstrap.BootstrapResult{Version: 3, Protocol: "ttrpc", Address: address}, nil
}

func spawn(ctx context.Context, address string, arguments ...string) error {
	namespace, err := namespaces.NamespaceRequired(ctx)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	listener, err := shim.NewSocket(address)
	if err != nil {
		return err
	}
	socket, err := listener.File()
	if err == nil {
		// For cleaning up after a shim that was killed.
		err = os.WriteFile(service.AddressFile, []byte(address), 0o600)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	command := exec.Command(self, append(arguments, "-namespace", namespace)...)
	command.ExtraFiles = []*os.File{socket}
	// The shim mostly waits. A second processor would only add wake-ups between its threads.
	command.Env = append(os.Environ(), "GOMAXPROCS=1")
	if err := quiet.Children(); err != nil {
		return errors.Join(err, listener.Close())
	}
	// The mount namespace is for package share.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_NEWNS}
	if err := command.Start(); err != nil {
		return errors.Join(err, listener.Close())
	}
	return shim.AdjustOOMScore(command.Process.Pid)
}

// Stop runs for the sandbox and for each container, whether the shim quit or was killed.
func (launcher) Stop(ctx context.Context, id string) (shim.StopStatus, error) {
	options, _ := ctx.Value(shim.OptsKey{}).(shim.Opts)
	bundle := cmp.Or(options.BundlePath, ".")
	if address, err := shim.ReadAddress(filepath.Join(bundle, service.AddressFile)); err == nil {
		_ = shim.RemoveSocket(address)
	}
	return shim.StopStatus{ExitStatus: service.StatusKilled, ExitedAt: time.Now()}, pod.CleanUp(ctx, id, bundle)
}
