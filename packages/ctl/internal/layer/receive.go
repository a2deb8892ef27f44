package layer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/podstream"
)

// Receiver makes a Sender's changes, to a container's mounted root or to a plain folder. Nothing else may use that meanwhile.
type Receiver struct {
	Root *os.Root

	// file is the one that Data goes to, and pending is its entry.
	file    *os.File
	pending entry
	// folders has the times that the folders get last, since each change in them sets those.
	folders map[string][2]int64
}

// Take takes a frame of the kind Entry or Data.
func (r *Receiver) Take(frame podstream.Frame) error {
	if frame.Kind == podstream.Data {
		if r.file == nil || len(frame.Body) < 8 {
			return errors.New("the stream has data of no file")
		}
		_, err := r.file.WriteAt(frame.Body[8:], int64(binary.BigEndian.Uint64(frame.Body)))
		return err
	}
	var e entry
	if err := errors.Join(r.closeFile(), frame.Decode(&e)); err != nil {
		return err
	}
	if err := r.make(e); err != nil {
		return fmt.Errorf("making %.200q: %w", e.Path, err)
	}
	return nil
}

func (r *Receiver) make(e entry) (err error) {
	name := string(e.Path)
	if e.is(unix.S_IFDIR) {
		return r.makeFolder(e)
	}
	delete(r.folders, name)
	if err := r.Root.RemoveAll(name); err != nil || e.Mode == 0 {
		return err
	}
	switch {
	case e.SameAs != nil:
		return r.Root.Link(string(e.SameAs), name)
	case e.is(unix.S_IFREG):
		if r.file, err = r.Root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		r.pending = e
		return r.file.Truncate(e.Size)
	case e.is(unix.S_IFLNK):
		err = r.Root.Symlink(string(e.Target), name)
	default:
		err = inFolder(r.Root, name, func(folder int, base string) error { return unix.Mknodat(folder, base, e.Mode, int(e.Device)) })
	}
	if err == nil {
		err = r.Root.Lchown(name, int(e.UID), int(e.GID))
	}
	if err == nil && !e.is(unix.S_IFLNK) {
		err = r.Root.Chmod(name, fs.FileMode(e.Mode).Perm())
	}
	return errors.Join(err, r.setTime(name, e.Modified))
}

func (r *Receiver) makeFolder(e entry) error {
	name := string(e.Path)
	if info, err := r.Root.Lstat(name); err != nil || !info.IsDir() {
		if err := errors.Join(r.Root.RemoveAll(name), r.Root.Mkdir(name, 0o700)); err != nil {
			return err
		}
	}
	folder, err := r.Root.Open(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if e.Empty {
		children, err := folder.Readdirnames(0)
		for _, child := range children {
			err = errors.Join(err, r.Root.RemoveAll(path.Join(name, child)))
		}
		if err != nil {
			return err
		}
	}
	if r.folders == nil {
		r.folders = map[string][2]int64{}
	}
	r.folders[name] = e.Modified
	return describe(folder, e)
}

// describe comes after the data, and sets the owner first: either change takes a file's privileges away.
func describe(file *os.File, e entry) error {
	fd := int(file.Fd())
	err := errors.Join(unix.Fchown(fd, int(e.UID), int(e.GID)), unix.Fchmod(fd, e.Mode&0o7777))
	// It may have those of an earlier pass, or a list of access rights from its folder.
	present, unlisted := attributeNames(file, make([]byte, attributeLimit))
	for _, name := range present {
		if !isOverlays(name) && !slices.ContainsFunc(e.Attributes, func(a attribute) bool { return string(a.Name) == name }) {
			err = errors.Join(err, unix.Fremovexattr(fd, name))
		}
	}
	for _, a := range e.Attributes {
		err = errors.Join(err, unix.Fsetxattr(fd, string(a.Name), a.Value, 0))
	}
	return errors.Join(err, unlisted)
}

func (r *Receiver) setTime(name string, modified [2]int64) error {
	moment := unix.Timespec{Sec: modified[0], Nsec: modified[1]}
	return inFolder(r.Root, name, func(folder int, base string) error {
		return unix.UtimesNanoAt(folder, base, []unix.Timespec{moment, moment}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (r *Receiver) closeFile() error {
	if r.file == nil {
		return nil
	}
	err := errors.Join(describe(r.file, r.pending), r.file.Close(), r.setTime(string(r.pending.Path), r.pending.Modified))
	if r.file = nil; err != nil {
		return fmt.Errorf("writing %.200q: %w", r.pending.Path, err)
	}
	return nil
}

// Flush completes the files that have come so far.
func (r *Receiver) Flush() error {
	err := r.closeFile()
	for name, modified := range r.folders {
		// A later pass may have removed it.
		if info, gone := r.Root.Lstat(name); gone == nil && info.IsDir() {
			err = errors.Join(err, r.setTime(name, modified))
		}
	}
	return err
}
