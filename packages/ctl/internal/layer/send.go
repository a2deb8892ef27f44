package layer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/podstream"
)

// Sender sends one tree, in passes. The last must be made while nothing changes it.
type Sender struct {
	Root    *os.Root
	Out     *podstream.Writer
	Channel uint16
	// Whole is set for a plain folder, which replaces the receiver's. A layer only changes that.
	Whole bool

	// sent is the receiver's state, by folder and name.
	sent *sentFile
	// settled is the time after which a change may not show in a file's ctime, which is coarse.
	settled time.Time
	links   map[uint64]firstLink
	buffer  []byte
}

// coarseness is more than a tick of the clock that stamps files.
const coarseness = 20 * time.Millisecond

type sentFile struct {
	// version is zero if the file must be sent again.
	version  version
	opaque   bool
	children map[string]*sentFile
}

type version struct {
	inode   uint64
	changed syscall.Timespec
}

type firstLink struct {
	path   string
	isSent bool
}

// Pass sends what has changed since the last one.
func (s *Sender) Pass() error {
	if s.sent == nil {
		s.sent, s.buffer = &sentFile{}, make([]byte, podstream.Chunk)
	}
	s.settled, s.links = time.Now().Add(-coarseness), map[uint64]firstLink{}
	return s.send(".", s.sent)
}

// hasChanged is true of the errors that come of a change under the pass. The next one finds what is there then.
func hasChanged(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EINVAL)
}

func (s *Sender) send(name string, sent *sentFile) error {
	if len(name) > unix.PathMax {
		return fmt.Errorf("%.100q... is longer than %d bytes", name, unix.PathMax)
	}
	info, err := s.Root.Lstat(name)
	if err != nil {
		return err
	}
	status := info.Sys().(*syscall.Stat_t)
	now := version{status.Ino, status.Ctim}
	unchanged := sent.version == now
	if sent.version = now; time.Unix(status.Ctim.Unix()).After(s.settled) {
		sent.version = version{}
	}
	e := entry{
		Path: []byte(name), Mode: status.Mode, UID: status.Uid, GID: status.Gid, Device: status.Rdev, Modified: [2]int64{status.Mtim.Sec, status.Mtim.Nsec},
	}
	if e.is(unix.S_IFDIR) {
		return s.sendFolder(e, sent, unchanged)
	}
	sent.opaque, sent.children = false, nil
	if isWhiteout := e.is(unix.S_IFCHR) && e.Device == 0; isWhiteout {
		e = entry{Path: e.Path}
	} else if first, isLink := s.links[status.Ino]; isLink {
		e, unchanged = entry{Path: e.Path, Mode: e.Mode, SameAs: []byte(first.path)}, unchanged && !first.isSent
	} else if status.Nlink > 1 {
		defer func() {
			if err == nil {
				s.links[status.Ino] = firstLink{name, !unchanged}
			}
		}()
	}
	if !unchanged {
		err = s.sendFile(e)
	}
	return err
}

func (s *Sender) sendFile(e entry) error {
	if e.SameAs == nil && e.is(unix.S_IFLNK) {
		target, err := s.Root.Readlink(string(e.Path))
		if err != nil {
			return err
		}
		e.Target = []byte(target)
	}
	if e.SameAs != nil || !e.is(unix.S_IFREG) {
		return s.Out.WriteJSON(podstream.Entry, s.Channel, e)
	}
	file, err := s.open(&e, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := s.Out.WriteJSON(podstream.Entry, s.Channel, e); err != nil {
		return err
	}
	// Holes stay holes.
	for offset := int64(0); offset < e.Size; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if err == nil {
			offset, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			err = s.sendData(file, start, min(offset, e.Size))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sender) sendData(file *os.File, start, end int64) error {
	for ; start < end; start += podstream.Chunk {
		size, err := file.ReadAt(s.buffer[:min(podstream.Chunk, end-start)], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := s.Out.Write(podstream.Data, s.Channel, binary.BigEndian.AppendUint64(nil, uint64(start)), s.buffer[:size]); err != nil {
			return err
		}
	}
	return nil
}

// open adds the size and the attributes to an entry. It opens no device, even if the guest has just put one there.
func (s *Sender) open(e *entry, flags int) (file *os.File, _ error) {
	var status unix.Stat_t
	err := inFolder(s.Root, string(e.Path), func(folder int, base string) error {
		place, err := unix.Openat(folder, base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC|flags, 0)
		if err != nil {
			return err
		}
		defer unix.Close(place)
		if err := unix.Fstat(place, &status); err != nil || !e.is(status.Mode&unix.S_IFMT) {
			return errors.Join(err, fs.ErrNotExist)
		}
		file, err = os.Open(fmt.Sprint("/proc/self/fd/", place))
		return err
	})
	if err != nil {
		return nil, err
	}
	if e.is(unix.S_IFREG) {
		e.Size = status.Size
	}
	names, err := attributeNames(file, s.buffer[:attributeLimit])
	for _, name := range names {
		if size, gone := unix.Fgetxattr(int(file.Fd()), name, s.buffer[:attributeLimit]); gone == nil && !isOverlays(name) {
			e.Attributes = append(e.Attributes, attribute{[]byte(name), bytes.Clone(s.buffer[:size])})
		} else if gone == nil && name == overlayPrefix+"opaque" {
			e.Empty = string(s.buffer[:size]) == "y"
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (s *Sender) sendFolder(e entry, sent *sentFile, unchanged bool) error {
	folder, err := s.open(&e, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	if err = errors.Join(err, folder.Close()); err != nil {
		return err
	}
	// An opaque folder hides the image's. Once that is done at the receiver, it is one like any other.
	opaque := e.Empty || s.Whole && sent == s.sent
	if e.Empty, sent.opaque = opaque && !sent.opaque, opaque; e.Empty || sent.children == nil {
		sent.children, unchanged = map[string]*sentFile{}, false
	}
	if !unchanged {
		if err := s.Out.WriteJSON(podstream.Entry, s.Channel, e); err != nil {
			return err
		}
	}
	slices.Sort(names)
	for name := range sent.children {
		if _, remains := slices.BinarySearch(names, name); !remains {
			delete(sent.children, name)
			if err := s.Out.WriteJSON(podstream.Entry, s.Channel, entry{Path: []byte(path.Join(string(e.Path), name))}); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if sent.children[name] == nil {
			sent.children[name] = &sentFile{}
		}
		if err := s.send(path.Join(string(e.Path), name), sent.children[name]); hasChanged(err) {
			sent.children[name].version = version{}
		} else if err != nil {
			return err
		}
	}
	return nil
}
