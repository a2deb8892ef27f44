package service

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// containerd cuts a line of a log at longestLine, once it has read up to readSize more.
const longestLine, readSize = 16 << 10, 4 << 10

var errUnread = errors.New("containerd does not read its output, as happens if a client that is attached has stopped")

// tally counts an output on its way to the log, so that another node can take it up at the same byte.
type tally struct {
	to io.Writer
	// lock is held over each write, and while the output is frozen.
	lock   sync.Mutex
	frozen bool
	// passed includes unended, the bytes since the last line's end, which containerd holds back.
	passed, unended int64
}

func (t *tally) Write(output []byte) (int, error) {
	t.lock.Lock()
	defer t.lock.Unlock()
	size, err := t.to.Write(output)
	t.passed += int64(size)
	if end := bytes.LastIndexByte(output[:size], '\n'); end >= 0 {
		t.unended = int64(size - end - 1)
	} else {
		t.unended += int64(size)
	}
	return size, err
}

func (t *tally) position() int64 {
	t.lock.Lock()
	defer t.lock.Unlock()
	return t.passed
}

// freeze holds the outputs back until thaw, and returns how much of each is in the log.
func (s *stdio) freeze(ctx context.Context) (positions [3]int64, _ error) {
	// The guest stands still meanwhile, and so a reader that has stopped must not be waited for.
	await := func(done func() bool) bool {
		for !done() {
			select {
			case <-ctx.Done():
				return false
			case <-time.After(time.Millisecond):
			}
		}
		return true
	}
	for stream := range s.tallies {
		t := &s.tallies[stream]
		if t.frozen = await(t.lock.TryLock); !t.frozen {
			return positions, errUnread
		}
		positions[stream] = t.passed - t.unended + max(t.unended-readSize, 0)/longestLine*longestLine
	}
	// The log is copied next.
	for _, fifo := range s.fifos[1:] {
		if !await(func() bool { return !isUnread(fifo) }) {
			return positions, errUnread
		}
	}
	return positions, nil
}

func isUnread(fifo io.Closer) bool {
	unread := 0
	if file, isFile := fifo.(syscall.Conn); isFile {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
		}
	}
	return unread > 0
}

func (s *stdio) thaw() {
	for stream := range s.tallies {
		if t := &s.tallies[stream]; t.frozen {
			t.frozen = false
			t.lock.Unlock()
		}
	}
}

// resumeAt comes before the guest can be attached to.
func (s *stdio) resumeAt(positions [3]int64) {
	for stream := range s.tallies {
		t := &s.tallies[stream]
		t.lock.Lock()
		t.passed = positions[stream]
		t.lock.Unlock()
	}
}
