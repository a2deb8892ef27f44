package update

import (
	"context"
	"errors"
	"fmt"

	"fastiov/packages/internal/spelling"
)

// Rollback has the next boot start the other slot's version. If an update is staged there, it calls that off.
func (n Node) Rollback(ctx context.Context) error {
	return n.change(false, func(s *state) error {
		departure, _ := s.departure(s.other.Version)
		switch phase := s.phase(); {
		case s.other.Version == "":
			return fmt.Errorf("there is no version to return to: the disk holds only %s", n.Running)
		case phase == Staged && s.running.Retired:
			return nil
		case phase == Staged:
			return n.cancel(s)
		}
		if err := n.checkBootable(s.other.Path); err != nil {
			return err
		}
		switch {
		case s.phase() == Trial && s.isProven(s.other.Version):
			return n.fallBack(s, Departure{n.Running, "the operator rolled it back", true})
		case s.other.Bad():
			return fmt.Errorf("there is no version to return to: %s was given up, because %s; `fastiovctl update apply --retry` takes it again",
				s.other.Version, departure.Reason)
		}
		if err := n.choose(ctx, s); err != nil {
			return err
		}
		s.depart(Departure{n.Running, "the operator rolled it back", true})
		s.setProven(s.other.Version, false)
		if err := s.write(n.Root); err != nil {
			return err
		}
		// On trial, so that the node comes back here if that version no longer works.
		if err := s.other.Arm(); err != nil {
			return err
		}
		return s.running.Retire()
	})
}

// fallBack leaves a version that is on trial for the proven one. A full state partition doesn't stop it.
func (n Node) fallBack(s *state, why Departure) error {
	s.depart(why)
	if err := s.write(n.Root); err != nil {
		n.Say("%v", err)
	}
	if err := s.other.Bless(); err != nil {
		return err
	}
	return s.running.Retire()
}

// Cancel has the next boot start the running version again, after an update or a rollback was staged.
func (n Node) Cancel() error { return n.change(false, n.cancel) }

func (n Node) cancel(s *state) error {
	switch {
	case s.phase() != Staged:
		return errors.New("nothing is staged")
	case !s.isProven(n.Running):
		return fmt.Errorf("%s has not passed its trial: reboot, and take it again with `fastiovctl update apply --retry`", n.Running)
	}
	if err := s.running.Bless(); err != nil {
		return err
	}
	s.forgive(n.Running)
	if spelling.CompareVersions(s.other.Version, n.Running) < 0 {
		return s.write(n.Root)
	}
	s.depart(Departure{s.other.Version, "the operator called it off", true})
	return errors.Join(s.write(n.Root), s.other.Retire())
}
