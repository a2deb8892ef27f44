// Package tuned keeps the limits that `fastiovctl tune` has found, across reboots and updates.
package tuned

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/nodeapi"
)

// File is the path of the limits.
type File string

// Local is on the state partition.
const Local File = "/var/lib/fastiov/tuned-limits.json"

const (
	// version is that of the format. Keys may be added within one version.
	version = 1
	maxSize = 64 << 10
)

type record struct {
	Version int            `json:"version"`
	CPUs    int            `json:"cpus"`
	Limits  nodeapi.Limits `json:"limits"`
}

// Store keeps limits that were found on a node with so many CPUs.
func (f File) Store(limits nodeapi.Limits, cpus int) error {
	text, _ := json.Marshal(record{version, cpus, limits})
	return atomicfile.Persist(string(f), append(text, '\n'))
}

// Remove succeeds if there is no file.
func (f File) Remove() error {
	if err := os.Remove(string(f)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Load returns no limits if there is no file, or with an error.
func (f File) Load(cpus int) (nodeapi.Limits, error) {
	r, err := f.read()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nodeapi.Limits{}, nil
	case err != nil:
	case r.Version != version:
		err = fmt.Errorf("its format is version %d, and this release reads version %d", r.Version, version)
	case r.CPUs != cpus:
		err = fmt.Errorf("it is for %d CPUs, and the node has %d", r.CPUs, cpus)
	case r.Limits.Starts == 0:
		err = errors.New("it has no limit on starts")
	default:
		err = r.Limits.Check()
	}
	if err != nil {
		return nodeapi.Limits{}, fmt.Errorf("%s is passed over: %w; run `fastiovctl tune`, or `fastiovctl tune --reset`", f, err)
	}
	return r.Limits, nil
}

func (f File) read() (r record, _ error) {
	file, err := os.Open(string(f))
	if err != nil {
		return r, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return r, err
	}
	if len(text) > maxSize {
		return r, fmt.Errorf("it is larger than %d KiB", maxSize>>10)
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("it is damaged: %w", err)
	}
	return r, nil
}
