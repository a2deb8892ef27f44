package update

import (
	"context"
	"errors"
	"fmt"
	"time"

	"fastiov/packages/ctl/internal/probe"
)

const (
	// maxFailures lets one unlucky start pass.
	maxFailures = 3
	// maxRetakes ends the trials of a version whose driver never finds a link. No outage meets so many in a row.
	maxRetakes = 2
)

// Examiner tries a version.
type Examiner struct {
	// Probe calls begin, and starts a pod. Its errors probe.ErrNoLink and probe.ErrFull say nothing of the version.
	Probe       func(ctx context.Context, withVF bool, begin func()) error
	Pause       time.Duration
	LinkTimeout time.Duration
}

// Try succeeds if the running version is to be blessed. Otherwise the node must reboot, and then runs the other.
func (n Node) Try(ctx context.Context, e Examiner) error {
	hadLink, failures, said := time.Now(), 0, ""
	for {
		s, err := n.read()
		if err != nil || s.phase() != Trial {
			return err
		}
		err = e.Probe(ctx, s.HadPool, func() { n.noteWait(nil) })
		noLink := errors.Is(err, probe.ErrNoLink)
		if noLink || errors.Is(err, probe.ErrFull) {
			n.noteWait(err)
		} else if err != nil {
			failures++
		}
		if !noLink {
			hadLink = time.Now()
		}
		if err == nil || failures == maxFailures || !n.hasWayBack(s) || noLink && time.Since(hadLink) > e.LinkTimeout {
			return n.change(true, func(s *state) error { return n.conclude(s, err) })
		}
		if err.Error() != said {
			said = err.Error()
			n.Say("%s is not blessed yet: %s", n.Running, said)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(e.Pause):
		}
	}
}

// noteWait keeps a boot that ends during an outage from being taken for a crash. With no cause, the wait is over, and a crash is one.
func (n Node) noteWait(cause error) {
	err := n.change(true, func(s *state) error {
		if _, noted := s.departure(n.Running); s.phase() != Trial || noted == (cause != nil) {
			return nil
		}
		if s.forgive(n.Running); cause != nil {
			s.depart(s.postponement(cause))
		}
		return s.write(n.Root)
	})
	if err != nil {
		n.Say("%v", err)
	}
}

func (s *state) postponement(cause error) Departure {
	return Departure{s.running.Version, cause.Error(), s.Retakes[s.running.Version] >= maxRetakes}
}

// hasWayBack is false for a version that the node has come back to: the other is no better.
func (n Node) hasWayBack(s *state) bool {
	return s.isProven(s.other.Version) && !s.isProven(s.running.Version) && n.checkBootable(s.other.Path) == nil
}

func (n Node) conclude(s *state, failure error) error {
	switch {
	case s.phase() != Trial:
		return nil // The operator has rolled it back meanwhile.
	case failure == nil:
		n.Say("%s has started a pod, and is blessed", n.Running)
	case !n.hasWayBack(s):
		n.Say("%s stays, as there is no better version to return to, though %v", n.Running, failure)
	default:
		why := Departure{n.Running, fmt.Sprintf("%.1000s", failure), true}
		// A dead switch looks like a broken driver. The last version may get a link, and this one gets another chance.
		if errors.Is(failure, probe.ErrNoLink) {
			why = s.postponement(failure)
		}
		err := n.fallBack(s, why)
		return errors.Join(fmt.Errorf("returning to %s, because %w", s.other.Version, failure), err)
	}
	s.forgive(n.Running)
	s.setProven(n.Running, true)
	s.Retakes = nil
	// The blessing says the same, and must not fail for a full disk.
	if err := s.write(n.Root); err != nil {
		n.Say("%v", err)
	}
	return nil
}
