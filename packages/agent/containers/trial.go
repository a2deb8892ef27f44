package containers

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// trialConfig asks the kernel for what containerd's usual configuration does. It names trialName and trialRoot.
//
//go:embed trial.json
var trialConfig []byte

const trialName, trialRoot = "_trial", "/run/trial"

// Trial takes a container through its life, so that a warm guest's first real one finds the kernel's code and caches warm.
func (s *Set) Trial(ctx context.Context) error {
	id := agentapi.ProcessID{Container: trialName}
	err := errors.Join(
		os.Mkdir(trialRoot, 0o755), unix.Mount("/", trialRoot, "", unix.MS_BIND, ""), makeFilteredCgroup(cgroupOf(trialName)),
		os.MkdirAll(bundleOf(trialName), 0o700), os.WriteFile(configOf(trialName), trialConfig, 0o600),
	)
	if err != nil {
		return fmt.Errorf("preparing a trial container: %w", err)
	}
	// Not by Create, which would use the standby up.
	child, streams, err := s.crun.create(trialName, usualStdio)
	if err == nil {
		s.follow(id, child, streams)
		err = s.Start(trialName)
	}
	if err == nil {
		_, err = s.Wait(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("running a trial container: %w", err)
	}
	return errors.Join(s.Delete(id), unix.Unmount(trialRoot, 0), os.Remove(trialRoot))
}
