package service

import (
	"io"
	"log/slog"

	"fastiov/packages/internal/room"
)

// logWriter drops a container's output while its log's disk is full. containerd would write it into the blocks
// that are reserved for the node's own use, and holding it back would stall the workload.
type logWriter struct {
	io.Writer
	folder, sandboxID string
	warned            bool
	// unchecked is how many more bytes may pass before the next look at the disk.
	unchecked int
}

const bytesBetweenLooks = 32 << 10

func (w *logWriter) Write(output []byte) (int, error) {
	if w.unchecked <= 0 && !room.IsFull(w.folder) {
		w.unchecked = bytesBetweenLooks
	}
	if w.unchecked > 0 {
		w.unchecked -= len(output)
		return w.Writer.Write(output)
	}
	if !w.warned {
		w.warned = true
		slog.Warn("a container's output is dropped while its log's disk is full", "sandbox", w.sandboxID, "folder", w.folder)
	}
	return len(output), nil
}
