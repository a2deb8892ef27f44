package containers

import (
	"io"
	"os"
	"sync"

	"fastiov/packages/internal/agentapi"
)

// replay carries an output over connections that break, as they do when the guest moves. It keeps the last of
// the output, and reads on only for a connection that has had all of that, so a slow reader still holds the process back.
type replay struct {
	// source is the process's output, up to its last byte.
	source     io.Reader
	sourceLock sync.Mutex

	// kept ends at the position end. Both change only under both locks.
	keptLock sync.Mutex
	kept     []byte
	end      int64
}

const chunkSize = 16 << 10

func newReplay(output *os.File) *replay {
	reader, writer := io.Pipe()
	go func() {
		send(writer, output)
		_ = writer.Close()
	}()
	return &replay{source: reader}
}

// sendFrom returns at the output's end, or when the connection breaks.
func (r *replay) sendFrom(position int64, to io.Writer) {
	chunk := make([]byte, chunkSize)
	for {
		size, next := r.read(position, chunk)
		if size == 0 {
			return
		}
		if _, err := to.Write(chunk[:size]); err != nil {
			return
		}
		position = next
	}
}

// read skips what is no longer kept.
func (r *replay) read(position int64, chunk []byte) (size int, next int64) {
	r.keptLock.Lock()
	position = min(position, r.end)
	behind := position < r.end
	r.keptLock.Unlock()
	if !behind {
		r.readOn(position, chunk)
	}
	r.keptLock.Lock()
	defer r.keptLock.Unlock()
	back := min(r.end-position, int64(len(r.kept)))
	size = copy(chunk, r.kept[len(r.kept)-int(back):])
	return size, r.end - back + int64(size)
}

// readOn adds to what is kept, unless another connection has done so meanwhile.
func (r *replay) readOn(position int64, chunk []byte) {
	r.sourceLock.Lock()
	defer r.sourceLock.Unlock()
	if r.end > position {
		return
	}
	size, _ := r.source.Read(chunk) // It then has ended.
	r.keptLock.Lock()
	defer r.keptLock.Unlock()
	if len(r.kept) >= 2*agentapi.ReplaySize {
		r.kept = append(r.kept[:0], r.kept[len(r.kept)-agentapi.ReplaySize:]...)
	}
	r.kept, r.end = append(r.kept, chunk[:size]...), r.end+int64(size)
}
