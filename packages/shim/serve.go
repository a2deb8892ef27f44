package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"

	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/containerd/v2/pkg/shutdown"
	"github.com/containerd/ttrpc"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/handover"
	"fastiov/packages/shim/service"
)

// serve stands in for the loop in containerd's shim package, which collects garbage twice a minute.
// Hundreds of idle shims should not wake.
func serve(namespace string, socket *os.File, options service.Options) error {
	ctx, exit := shutdown.WithShutdown(namespaces.WithNamespace(context.Background(), namespace))
	// The log is a pipe, and containerd may restart.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	go dumpStacksOnSignal()
	listener, err := net.FileListener(socket)
	if err = errors.Join(err, socket.Close()); err != nil {
		return fmt.Errorf("only containerd starts a shim: %w", err)
	}
	defer os.Remove(listener.Addr().String())
	publisher, err := shim.NewPublisher(os.Getenv("TTRPC_ADDRESS"))
	if err != nil {
		return err
	}
	server, err := service.New(ctx, publisher, exit, options).Server(ttrpc.WithServerHandshaker(ttrpc.UnixSocketRequireSameUser()))
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- server.Serve(ctx, listener) }()
	go func() { ended <- awaitDismissal() }()
	select {
	case err = <-ended:
		exit.Shutdown()
		<-exit.Done()
	case <-exit.Done():
	}
	return err
}

// dumpStacksOnSignal answers SIGUSR1 as containerd's own shims do, in containerd's log.
func dumpStacksOnSignal() {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, unix.SIGUSR1)
	for range requests {
		stacks := make([]byte, 1<<20)
		_, _ = os.Stderr.Write(stacks[:runtime.Stack(stacks, true)])
	}
}

// awaitDismissal returns at a signal to quit, or once the bundle, the working directory, has been removed. That is
// the one sure sign that containerd is done with a shim: if a start is cancelled, so is the call to shut down.
// It uses dnotify, because a node has more pods than a user has inotify instances.
func awaitDismissal() error {
	const deletions, repeatedly = 0x8, 0x80000000
	quit, deleted := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(quit, unix.SIGTERM, unix.SIGINT)
	signal.Notify(deleted, unix.SIGIO)
	bundle, err := os.Open(".")
	if err != nil {
		return err
	}
	defer bundle.Close()
	// Or the signal would be for this thread, which may end.
	if _, err = unix.FcntlInt(bundle.Fd(), unix.F_SETOWN, os.Getpid()); err == nil {
		_, err = unix.FcntlInt(bundle.Fd(), unix.F_NOTIFY, deletions|repeatedly)
	}
	if err != nil {
		return fmt.Errorf("watching the bundle: %w", err)
	}
	for {
		if _, err := os.Stat(handover.AddressFile); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		select {
		case <-quit:
			return nil
		case <-deleted:
		}
	}
}
