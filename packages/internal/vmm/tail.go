package vmm

import (
	"io"
	"strings"
	"sync"
)

// tailSize is how much of a stream is kept, in bytes.
const tailSize = 2048

// Tail keeps the end of a stream that nobody trusts to be short.
type Tail struct {
	// Ended is closed at the end of the stream.
	Ended chan struct{}
	lock  sync.Mutex
	text  []byte
}

// Follow reads a stream to its end, and closes it.
func Follow(stream io.ReadCloser) *Tail {
	tail := &Tail{Ended: make(chan struct{})}
	go func() {
		defer close(tail.Ended)
		defer stream.Close()
		buffer := make([]byte, tailSize)
		for {
			size, err := stream.Read(buffer)
			tail.add(buffer[:size])
			if err != nil {
				return
			}
		}
	}()
	return tail
}

func (t *Tail) add(more []byte) {
	t.lock.Lock()
	defer t.lock.Unlock()
	t.text = append(t.text, more...)
	if excess := len(t.text) - tailSize; excess > 0 {
		t.text = t.text[:copy(t.text, t.text[excess:])]
	}
}

// String returns the raw text: quote it before it is shown.
func (t *Tail) String() string {
	t.lock.Lock()
	defer t.lock.Unlock()
	return strings.TrimSpace(string(t.text))
}

// tee also gives what is read to a writer, unless that is nil.
func tee(stream io.ReadCloser, to io.Writer) io.ReadCloser {
	if to == nil {
		return stream
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(stream, to), stream}
}
