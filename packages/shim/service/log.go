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
}

func (w *logWriter) Write(output []byte) (int, error) {
	if !room.IsFull(w.folder) {
		return w.Writer.Write(output)
	}
	if !w.warned {
		w.warned = true
		slog.Warn("a container's output is dropped while its log's disk is full", "sandbox", w.sandboxID, "folder", w.folder)
	}
	return len(output), nil
}
