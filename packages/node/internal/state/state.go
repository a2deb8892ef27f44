// Package state keeps the node's records as files, which outlive the daemon and not the boot.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/process"
	"fastiov/packages/node/internal/taps"
)

// Root is the folder of a real node's records.
const Root = "/run/fastiov"

// Lease is one attachment's hold on a VF, or on none.
type Lease struct {
	nodeapi.LeaseRequest
	// VF is a copy, so that the lease can end after its pool has.
	VF   device.VF `json:"vf,omitzero"`
	Pool string    `json:"pool,omitempty"`
	// Tap is the device of a lease on a software network.
	Tap *taps.Tap `json:"tap,omitempty"`
	// DeviceFiles and HugePages are what the pool gave with the device. A change to the pool leaves them.
	DeviceFiles bool  `json:"device_files,omitempty"`
	HugePages   int64 `json:"huge_pages,omitempty"`
	// Group is the device's IOMMU group, as its files were first listed.
	Group string `json:"group,omitempty"`
	// Configured is set once the PF has the lease's settings.
	Configured bool `json:"configured"`
	Releasing  bool `json:"releasing"`
	// Warm names the warm guest that had the VF first. Until a pod claims that, it is the SandboxID too.
	Warm string `json:"warm,omitempty"`
	// ParkedMAC is what the VF may have in place of the pod's, while that moves.
	ParkedMAC string `json:"parked_mac,omitempty"`
	// Rebind is set if the pod's settings are not those that the warm guest booted with.
	Rebind bool `json:"rebind,omitempty"`
}

// HasStaleFiles says that the device has gone under its pod, so its group's number may pass to another.
func (l Lease) HasStaleFiles(host device.Host) bool {
	return l.Group != "" && !l.Releasing && host.Function(l.VF).Group() != l.Group
}

// Guest is one sandbox's booking of memory.
type Guest struct {
	SandboxID    string     `json:"sandbox_id"`
	Name         string     `json:"name"`
	Namespace    string     `json:"namespace"`
	MemoryBytes  int64      `json:"memory_bytes"`
	VCPUs        int        `json:"vcpus"`
	NUMANode     int        `json:"numa_node"`
	Shim         process.ID `json:"shim"`
	VMM          process.ID `json:"vmm"`
	CgroupParent string     `json:"cgroup_parent"`
	ContextID    uint32     `json:"context_id"`
	// CPUs has the one of each vCPU of a dedicated guest.
	CPUs []int `json:"cpus,omitempty"`
	// Launched tells a VMM that was gone before it could be identified from one that is yet to start.
	Launched bool `json:"launched"`
	Left     bool `json:"left"`
	// Warm is the id under which it waited in the warm pool. Until a pod is admitted to it, that is the SandboxID too.
	Warm string `json:"warm,omitempty"`
	// WarmedFor is the digest of the configuration, once it is ready to be claimed.
	WarmedFor string `json:"warmed_for,omitempty"`
}

// Store is all the records. The daemon alone writes the folders, and prepare alone the inventory.
type Store struct {
	root   string
	Leases Folder[Lease]
	Guests Folder[Guest]
	// Quarantine holds a reason under each VF's address.
	Quarantine Folder[string]
}

// Open makes the store's folders under root, if they are not there.
func Open(root string) (Store, error) {
	s := Store{
		root:       root,
		Leases:     Folder[Lease](filepath.Join(root, "leases")),
		Guests:     Folder[Guest](filepath.Join(root, "guests")),
		Quarantine: Folder[string](filepath.Join(root, "quarantine")),
	}
	err := os.MkdirAll(root, 0o755)
	for _, folder := range []string{string(s.Leases), string(s.Guests), string(s.Quarantine)} {
		err = errors.Join(err, os.MkdirAll(folder, 0o700))
	}
	return s, err
}

// Folder holds records of one kind, a file for each. Callers check the names.
type Folder[Record any] string

// Put replaces a record, atomically.
func (f Folder[Record]) Put(name string, record Record) error {
	return writeJSON(filepath.Join(string(f), name), record)
}

// Remove deletes a record, if there is one.
func (f Folder[Record]) Remove(name string) error {
	return os.RemoveAll(filepath.Join(string(f), name))
}

// All reads the records, by name. It passes over a damaged one: the others' pods still matter.
func (f Folder[Record]) All() (map[string]Record, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, err
	}
	records := map[string]Record{}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		var record Record
		if err := readJSON(filepath.Join(string(f), entry.Name()), &record); err == nil {
			records[entry.Name()] = record
		} else if !errors.Is(err, fs.ErrNotExist) {
			slog.Error("a record is unreadable", "error", err)
		}
	}
	return records, nil
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(text, '\n'))
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, value); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}
