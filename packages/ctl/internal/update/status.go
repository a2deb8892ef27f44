package update

import (
	"os"
	"slices"
	"sync"
	"time"

	"fastiov/packages/ctl/internal/bootmenu"
)

// Status is a node's versions.
type Status struct {
	Running  string `json:"running"`
	Phase    Phase  `json:"phase"`
	NextBoot string `json:"next_boot"`
	// Slots are in the order of the boot menu.
	Slots   []Slot      `json:"slots"`
	GivenUp []Departure `json:"given_up"`
	// CheckedAt is when a source last offered a signed release.
	CheckedAt time.Time `json:"checked_at,omitzero"`
}

// Slot is an installed version. Its State is "good", "counted" or "bad".
type Slot struct {
	Version   string `json:"version"`
	State     string `json:"state"`
	TriesLeft int    `json:"tries_left"`
}

// Status changes nothing, and so waits for nothing.
func (n Node) Status() (Status, error) {
	s, err := n.read()
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Running: n.Running, Phase: s.phase(), NextBoot: s.next(),
		GivenUp: append([]Departure{}, s.Departures...), CheckedAt: s.CheckedAt,
	}
	for _, entry := range s.entries {
		status.Slots = append(status.Slots, Slot{entry.Version, slotState(entry), entry.TriesLeft})
	}
	return status, nil
}

// Watch returns a Status that looks only after a change, as looking keeps the ESP mounted, and so open to a power cut.
func (n Node) Watch() func() (Status, error) {
	var mu sync.Mutex
	var last Status
	var seen time.Time
	return func() (_ Status, err error) {
		mu.Lock()
		defer mu.Unlock()
		var changed time.Time
		if lock, err := os.Stat(n.Root + lockPath); err == nil {
			changed = lock.ModTime()
		}
		// The blessing is systemd's change.
		if last.Phase == "" || last.Phase == Trial || !changed.Equal(seen) {
			last, err = n.Status()
			seen = changed
		}
		return last, err
	}
}

func slotState(entry bootmenu.Entry) string {
	switch {
	case entry.Bad():
		return "bad"
	case entry.Counted:
		return "counted"
	}
	return "good"
}

// LastDeparture returns why the version in the other slot was given up, if it was.
func (s Status) LastDeparture() (Departure, bool) {
	for _, d := range s.GivenUp {
		if d.Version != s.Running && slices.ContainsFunc(s.Slots, func(slot Slot) bool { return slot.Version == d.Version }) {
			return d, true
		}
	}
	return Departure{}, false
}

// Record keeps what this boot can tell of the last, before the evidence goes.
func (n Node) Record() error {
	return n.change(true, func(s *state) error { return s.write(n.Root) })
}
