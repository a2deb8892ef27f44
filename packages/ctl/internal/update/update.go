// Package update moves a node between the versions in its two slots.
//
// The boot menu alone decides what boots. Each change is a few renames there, in an order that leaves
// a version that works first in the menu, or behind one whose boots are counted, whenever the power fails.
package update

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"fastiov/packages/ctl/internal/bootmenu"
	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/secureboot"
)

// Node is the machine to update.
type Node struct {
	// Root comes before every path.
	Root string
	// Running is the version that has booted.
	Running string
	Run     func(ctx context.Context, command ...string) error
	HasPool func(ctx context.Context) bool
	// Say tells the operator of progress.
	Say func(format string, values ...any)
}

// Phase is where a node is between two versions.
type Phase string

const (
	// Idle nodes boot the running version next, and that is blessed.
	Idle Phase = "idle"
	// Staged nodes boot the other version next.
	Staged Phase = "staged"
	// Trial lasts from a counted boot to its blessing.
	Trial Phase = "trial"
)

// state is the menu and the record at one moment.
type state struct {
	record
	menu    bootmenu.Menu
	entries bootmenu.Entries
	// other has no Version if the second slot is empty.
	running, other bootmenu.Entry
}

func (s *state) next() string { return s.entries[0].Version }

func (s *state) phase() Phase {
	switch {
	case s.running.Counted && !s.running.Retired:
		return Trial
	case s.next() != s.running.Version:
		return Staged
	}
	return Idle
}

// read brings the record up to date with what the boot loader and the initrd have done to the menu.
func (n Node) read() (s *state, err error) {
	s = &state{}
	if s.menu, err = bootmenu.Find(n.Root); err != nil {
		return nil, err
	}
	if s.entries, err = s.menu.Entries(); err != nil {
		return nil, err
	}
	if s.running, err = s.entries.Running(n.Running); err != nil {
		return nil, err
	}
	if s.record, err = readRecord(n.Root); err != nil {
		return nil, err
	}
	for _, entry := range slices.Backward(s.entries) {
		if !entry.Counted {
			s.setProven(entry.Version, true)
			s.forgive(entry.Version)
		}
		if entry.Version != n.Running {
			s.other = entry
		}
	}
	if _, explained := s.departure(s.other.Version); s.other.Bad() && !explained {
		s.setProven(s.other.Version, false)
		s.depart(Departure{s.other.Version, n.postMortem(s), true})
	}
	return s, nil
}

// checkBootable also matters for a version that has run, whose key may have been withdrawn since.
func (n Node) checkBootable(uki string) error { return secureboot.Firmware{Root: n.Root}.Check(uki) }

// lockPath also has the time of the last change.
const lockPath = "/run/fastiov/update.lock"

// ErrBusy is the error of a change that meets another.
var ErrBusy = errors.New("another update is under way")

// change runs work alone. Unless it is patient, it doesn't wait for its turn.
func (n Node) change(patient bool, work func(*state) error) error {
	path, busy := n.Root+lockPath, ErrBusy
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return fmt.Errorf("%w; run this as root on a FastIOV node", err)
	}
	if patient {
		busy = nil
	}
	unlock, err := lock.Take(path, busy)
	if err != nil {
		return err
	}
	defer unlock()
	defer func() { _ = os.Chtimes(path, time.Time{}, time.Now()) }()
	s, err := n.read()
	if err != nil {
		return err
	}
	return work(s)
}

// choose notes what the next version will be held to.
func (n Node) choose(ctx context.Context, s *state) error {
	// A pinned entry would boot whatever the counters say.
	if _, err := os.Stat(n.Root + "/sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"); err == nil {
		return errors.New("the boot menu has a fixed default, which would defeat a rollback: `bootctl set-default ''` clears it")
	}
	s.HadPool, s.ChosenAt = n.HasPool(ctx), time.Now()
	return nil
}
