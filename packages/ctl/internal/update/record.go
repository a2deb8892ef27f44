package update

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"time"

	"fastiov/packages/internal/atomicfile"
)

const (
	recordPath    = "/var/lib/fastiov/updates.json"
	recordVersion = 1
	maxDepartures = 50
)

// record is what the boot menu can't hold. Both slots' versions read it, so later releases may only add fields.
type record struct {
	Version int `json:"version"`
	// Proven lists the installed versions that have been blessed here, and have not failed since.
	Proven []string `json:"proven"`
	// HadPool is set if the node had VFs when the next version was chosen, at ChosenAt.
	HadPool    bool        `json:"had_pool"`
	ChosenAt   time.Time   `json:"chosen_at,omitzero"`
	CheckedAt  time.Time   `json:"checked_at,omitzero"`
	Departures []Departure `json:"given_up"`
	// Retakes counts how often the last version to be postponed has been staged again, since the last blessing.
	Retakes map[string]int `json:"retakes,omitempty"`
}

// Departure says why the node gave a version up. It never takes a Rejected one again by itself.
type Departure struct {
	Version  string `json:"version"`
	Reason   string `json:"reason"`
	Rejected bool   `json:"rejected"`
}

// readRecord gets over a damaged file, which must not keep a node from its updates.
func readRecord(root string) (r record, _ error) {
	text, err := os.ReadFile(root + recordPath)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	if err != nil {
		return record{}, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		slog.Warn("the record of updates is damaged, and starts afresh", "file", recordPath, "error", err)
		return record{HadPool: true}, nil
	}
	return r, nil
}

func (r *record) write(root string) error {
	r.Version = recordVersion
	text, _ := json.Marshal(r) // Its times are this century's.
	if err := atomicfile.Persist(root+recordPath, append(text, '\n')); err != nil {
		return fmt.Errorf("writing %s: %w", recordPath, err)
	}
	return nil
}

func (r *record) isProven(version string) bool { return slices.Contains(r.Proven, version) }

func (r *record) setProven(version string, proven bool) {
	r.Proven = slices.DeleteFunc(r.Proven, func(other string) bool { return other == version })
	if proven {
		r.Proven = append(r.Proven, version)
	}
}

func (r *record) departure(version string) (Departure, bool) {
	if i := slices.IndexFunc(r.Departures, func(d Departure) bool { return d.Version == version }); i >= 0 {
		return r.Departures[i], true
	}
	return Departure{}, false
}

func (r *record) forgive(version string) {
	r.Departures = slices.DeleteFunc(r.Departures, func(d Departure) bool { return d.Version == version })
}

func (r *record) depart(d Departure) {
	r.forgive(d.Version)
	r.Departures = append(r.Departures[max(len(r.Departures)+1-maxDepartures, 0):], d)
}
