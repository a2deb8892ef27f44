// Package layer copies a container's writable layer, or a plain folder, while its guest changes it.
//
// The guest may swap any folder for a link at any moment, so each side reaches files only through an os.Root.
package layer

import (
	"bytes"
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// entry is one file's frame. Names are bytes, as they need not be UTF-8. It is part of a checkpoint.
type entry struct {
	Path []byte `json:"path"`
	// Mode has the file's type too, and is 0 for a file that has gone.
	Mode uint32 `json:"mode,omitempty"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	Size int64  `json:"size,omitempty"`
	// Modified is seconds and nanoseconds.
	Modified [2]int64 `json:"modified"`
	Device   uint64   `json:"device,omitempty"`
	// Target is a symbolic link's. SameAs is the path of an earlier entry, of which this is a hard link.
	Target []byte `json:"target,omitempty"`
	SameAs []byte `json:"same_as,omitempty"`
	// Empty is set of a folder that keeps nothing of what the receiver has there.
	Empty      bool        `json:"empty,omitempty"`
	Attributes []attribute `json:"attributes,omitempty"`
}

type attribute struct {
	Name  []byte `json:"name"`
	Value []byte `json:"value"`
}

func (e entry) is(kind uint32) bool { return e.Mode&unix.S_IFMT == kind }

// overlayPrefix begins the attributes that overlayfs keeps for itself.
const overlayPrefix = "trusted.overlay."

// attributeLimit is the kernel's, for a value and for the list of names.
const attributeLimit = 64 << 10

func attributeNames(file *os.File, buffer []byte) (names []string, _ error) {
	size, err := unix.Flistxattr(int(file.Fd()), buffer)
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for name := range bytes.FieldsFuncSeq(buffer[:size], func(r rune) bool { return r == 0 }) {
		names = append(names, string(name))
	}
	return names, nil
}

func isOverlays(name string) bool { return strings.HasPrefix(name, overlayPrefix) }

// inFolder calls a system call that takes a folder and a name.
func inFolder(root *os.Root, name string, call func(folder int, base string) error) error {
	folder, err := root.OpenFile(path.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	return call(int(folder.Fd()), path.Base(name))
}
