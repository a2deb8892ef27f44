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
	// maxWaits ends the retries of a version whose driver never finds a link. No outage meets so many trials in a row.
	maxWaits = 3
)

// Examiner tries a version.
type Examiner struct {
	// Probe starts a pod. Its errors probe.ErrNoLink and probe.ErrFull say nothing of the version.
	Probe       func(ctx context.Context, withVF bool) error
	Pause       time.Duration
	LinkTimeout time.Duration
}

// Try succeeds if the running version is to be blessed. Otherwise the node must reboot, and then runs the other.
func (n Node) Try(ctx context.Context, e Examiner) error {
	began, failures, said := time.Now(), 0, ""
	for {
		s, err := n.read()
		if err != nil || s.phase() != Trial {
			return err
		}
		err = e.Probe(ctx, s.HadPool)
		noLink := errors.Is(err, probe.ErrNoLink)
		if err != nil && !noLink && !errors.Is(err, probe.ErrFull) {
			failures++
		} else if _, noted := s.departure(n.Running); err != nil && !noted {
			n.noteWait(err)
		}
		if err == nil || failures == maxFailures || !s.hasWayBack() || noLink && time.Since(began) > e.LinkTimeout {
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

// noteWait keeps the boots that end during an outage from being taken for crashes.
func (n Node) noteWait(cause error) {
	err := n.change(true, func(s *state) error {
		if s.Waits == nil {
			s.Waits = map[string]int{}
		}
		s.Waits[n.Running]++
		s.depart(Departure{n.Running, cause.Error(), s.Waits[n.Running] >= maxWaits})
		return s.write(n.Root)
	})
	if err != nil {
		n.Say("%v", err)
	}
}

// hasWayBack is false for a version that the node has come back to: the other is no better.
func (s *state) hasWayBack() bool {
	return s.isProven(s.other.Version) && !s.isProven(s.running.Version)
}

func (n Node) conclude(s *state, failure error) error {
	switch {
	case s.phase() != Trial:
		return nil // The operator has rolled it back meanwhile.
	case failure == nil:
		n.Say("%s has started a pod, and is blessed", n.Running)
	case !s.hasWayBack():
		n.Say("%s stays, as there is no better version to return to, though %v", n.Running, failure)
	default:
		// A dead switch looks like a broken driver. The last version may get a link, and this one gets another chance.
		rejected := !errors.Is(failure, probe.ErrNoLink) || s.Waits[n.Running] >= maxWaits
		err := n.fallBack(s, Departure{n.Running, fmt.Sprintf("%.1000s", failure), rejected})
		return errors.Join(fmt.Errorf("returning to %s, because %w", s.other.Version, failure), err)
	}
	s.forgive(n.Running)
	s.setProven(n.Running, true)
	s.Waits = nil
	// The blessing says the same, and must not fail for a full disk.
	if err := s.write(n.Root); err != nil {
		n.Say("%v", err)
	}
	return nil
}
