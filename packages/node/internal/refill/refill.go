// Package refill starts a shim whenever the node daemon wants another warm guest. The daemon's own sandbox could hold no pod.
package refill

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

// A failure is tried again after a pause, which doubles.
const shortestPause, longestPause = time.Second, 5 * time.Minute

// Run boots up to so many guests at once, until ctx ends. Then it has those ended that no pod has claimed.
func Run(ctx context.Context, atOnce int) error {
	go reap()
	var all sync.WaitGroup
	for range atOnce {
		all.Go(func() { refill(ctx) })
	}
	all.Wait()
	_, err := nodeapi.DrainWarm.Call(context.WithoutCancel(ctx), nodeapi.Dial, rpc.Empty{})
	return err
}

func refill(ctx context.Context) {
	for pause := shortestPause; ctx.Err() == nil; {
		wanted, err := nodeapi.WantsWarm.Call(ctx, nodeapi.Dial, rpc.Empty{})
		if wanted {
			err = startShim()
		}
		if err == nil || ctx.Err() != nil {
			pause = shortestPause
			continue
		}
		slog.Warn("the warm pool is not refilled for a while", "pause", pause, "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		// A daemon that was away is no sign of a fault that lasts.
		if wanted {
			pause = min(2*pause, longestPause)
		}
	}
}

// startShim returns once the shim's guest is ready, or is not to be. The shim bounds that wait.
func startShim() error {
	verdict, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer verdict.Close()
	_, err = syscall.ForkExec(handover.Program, []string{handover.Program, handover.WarmCommand}, &syscall.ProcAttr{
		// As the launcher starts one.
		Env:   []string{"GOMAXPROCS=1"},
		Files: []uintptr{0, 1, 2, handover.VerdictDescriptor: theirs.Fd()},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_NEWNS},
	})
	if _ = theirs.Close(); err != nil {
		return err
	}
	text, err := io.ReadAll(verdict)
	if err != nil || string(text) == handover.NoFailure {
		return err
	}
	return errors.New(cmp.Or(string(text), "the shim was killed before its guest was ready"))
}

// reap holds no thread for each shim, as a wait for it would.
func reap() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for range exits {
		for pid := 1; pid > 0; {
			pid, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
	}
}
