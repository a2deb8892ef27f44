package moving

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Desk is the folder of the one pod that is arriving.
type Desk string

// LocalDesk is this node's.
const LocalDesk Desk = "/run/fastiov/arrival"

// Ticket tells the CNI plugin and the shim that a new sandbox is for a guest that exists. It holds while its issuer has it open.
type Ticket struct {
	// Pod is NAMESPACE/NAME.
	Pod   string `json:"pod"`
	Guest Guest  `json:"guest"`
	// RootImage and Layout are paths, if the guest booted with other files than this node's.
	RootImage string `json:"root_image,omitempty"`
	Layout    string `json:"layout,omitempty"`
	// Saved is set of a checkpoint, which has no source to go on at.
	Saved bool `json:"saved,omitempty"`

	file *os.File
}

// Path names a file of the desk.
func (d Desk) Path(name string) string { return filepath.Join(string(d), name) }

// Clear removes the files. The caller must be the desk's only user.
func (d Desk) Clear() {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		_ = os.Remove(d.Path(entry.Name())) // A ticket that nobody has open counts for nothing.
	}
}

// Issue publishes a ticket, until it is closed. The caller must be the desk's only user.
func (d Desk) Issue(t *Ticket) (err error) {
	if t.file, err = os.Create(d.Path("ticket.new")); err != nil {
		return err
	}
	if err := errors.Join(unix.Flock(int(t.file.Fd()), unix.LOCK_EX), json.NewEncoder(t.file).Encode(t)); err != nil {
		return err
	}
	return os.Rename(t.file.Name(), d.Path("ticket"))
}

// Find returns nil unless that pod is arriving.
func (d Desk) Find(pod string) (*Ticket, error) {
	file, err := os.Open(d.Path("ticket"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t := &Ticket{file: file}
	if unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		return nil, file.Close()
	}
	if err := json.NewDecoder(file).Decode(t); err != nil {
		return nil, errors.Join(fmt.Errorf("reading %s: %w", file.Name(), err), file.Close())
	}
	if t.Pod != pod {
		return nil, file.Close()
	}
	return t, nil
}

// AwaitLapse returns once the issuer of a ticket that was found has closed it, or died.
func (t *Ticket) AwaitLapse() {
	for errors.Is(unix.Flock(int(t.file.Fd()), unix.LOCK_SH), unix.EINTR) {
		continue
	}
}

// Close ends a ticket that was issued, and lets go of one that was found.
func (t *Ticket) Close() { _ = t.file.Close() }
