// Package template keeps guests that were saved after their boot, and before they had any pod.
// A copy of one starts in place of a boot. Shims find and ask for templates; fastiov-node makes them.
package template

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"fastiov/packages/internal/vmm"
)

// MaxMemory is the size of the largest guest that gets a template. A larger one is mostly
// the kernel's table of pages, which is as quick to make as to copy.
const MaxMemory = 4 << 30

const (
	memoryFile   = "memory"
	devicesFile  = "devices"
	failureFile  = "failure"
	shapeFormat  = "%dMiB-%dvcpu"
	growthFormat = "-warm-%dMiB-%dvcpu"
	vfioSuffix   = "-vfio"

	// retryAfter is how long a failure keeps pods from asking for the same template again.
	retryAfter = 10 * time.Minute
)

// Shape is what guests must have in common to share a template.
type Shape struct {
	MemoryBytes int64
	VCPUs       int
	// A warm guest can grow by SpareBytes, and to MaxVCPUs. Others have 0 for both.
	SpareBytes int64
	MaxVCPUs   int
	// VFIO has vfio-pci loaded, in place of the drivers that would take the devices.
	VFIO bool
}

func (s Shape) String() string {
	name := fmt.Sprintf(shapeFormat, s.MemoryBytes>>20, s.VCPUs)
	if s.MaxVCPUs > 0 {
		name += fmt.Sprintf(growthFormat, s.SpareBytes>>20, s.MaxVCPUs)
	}
	if s.VFIO {
		name += vfioSuffix
	}
	return name
}

// Store is a folder of templates.
type Store struct {
	Folder string
	// Fingerprint tells when a system extension has replaced the programs that made a template.
	Fingerprint func() (string, error)
	// Budget is how much memory all templates may hold, in bytes.
	Budget int64
}

// Local returns the node's store. It is in memory, since a template suits one boot of one machine.
func Local() Store { return Store{"/run/fastiov/templates", vmm.Fingerprint, 256 << 20} }

func (s Store) folderOf(shape Shape) (string, error) {
	fingerprint, err := s.Fingerprint()
	return filepath.Join(s.Folder, "made", shape.String()+"-"+fingerprint), err
}

// fastiov-templates.path watches this folder.
func (s Store) requests() string { return filepath.Join(s.Folder, "wanted") }

// Template is a saved guest. Its files stay whole while they are open.
type Template struct {
	// Memory is as long as the guest's RAM, with holes where that was zero.
	Memory *os.File
	// Devices is QEMU's state.
	Devices *os.File
	folder  string
}

// Find opens the template of a shape. If there is none, it returns nil, and asks for one to be made.
func (s Store) Find(shape Shape) (*Template, error) {
	folder, err := s.folderOf(shape)
	if err != nil {
		return nil, err
	}
	found, err := open(folder, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.Request(shape)
	}
	if err == nil {
		// The templates that were used last are the ones that are kept.
		_ = os.Chtimes(folder, time.Time{}, time.Now())
	}
	return found, err
}

// Request asks for a template, unless there is no point in that.
func (s Store) Request(shape Shape) error {
	folder, err := s.folderOf(shape)
	if err != nil || shape.MemoryBytes > MaxMemory || isSettled(folder) {
		return err
	}
	if err := os.MkdirAll(s.requests(), 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.requests(), shape.String()), nil, 0o600)
}

// isSettled says whether a folder holds a template, or a recent failure.
func isSettled(folder string) bool {
	if failure, err := os.Stat(filepath.Join(folder, failureFile)); err == nil {
		return time.Since(failure.ModTime()) < retryAfter
	}
	_, err := os.Stat(filepath.Join(folder, devicesFile))
	return err == nil
}

func open(folder string, flags int) (*Template, error) {
	memory, err := os.OpenFile(filepath.Join(folder, memoryFile), flags, 0o400)
	if err != nil {
		return nil, err
	}
	devices, err := os.OpenFile(filepath.Join(folder, devicesFile), flags, 0o600)
	if err != nil {
		return nil, errors.Join(err, memory.Close())
	}
	return &Template{memory, devices, folder}, nil
}

// Close lets go of the files.
func (t *Template) Close() error { return errors.Join(t.Memory.Close(), t.Devices.Close()) }

// Condemn removes a template that did not work, and leaves the reason in its place.
func (t *Template) Condemn(reason error) error {
	// The reason may be that there is no room, and so the files go first.
	return errors.Join(
		os.RemoveAll(filepath.Join(t.folder, memoryFile)), os.RemoveAll(filepath.Join(t.folder, devicesFile)),
		os.WriteFile(filepath.Join(t.folder, failureFile), []byte(reason.Error()), 0o600))
}
