package service

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/containerd/fifo"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/shim/pod"
)

// stdio joins containerd's FIFOs to a process's streams in the guest.
type stdio struct {
	paths    [3]string
	terminal bool

	fifos [3]io.ReadWriteCloser
	// otherEnds keep each FIFO whole while containerd restarts. That of the input is closed by CloseIO.
	otherEnds [3]io.ReadWriteCloser
	// inUse ends when the streams are closed.
	inUse   context.Context
	cancel  context.CancelFunc
	output  sync.WaitGroup
	tallies [3]tally
}

func (s *stdio) wanted() agentapi.Stdio {
	want := agentapi.Stdio{Terminal: s.terminal}
	for stream, path := range s.paths {
		want.Attached[stream] = path != "" && (stream != agentapi.Stderr || !s.terminal)
	}
	return want
}

func (s *stdio) open(ctx context.Context) error {
	s.inUse, s.cancel = context.WithCancel(context.Background())
	for stream, attached := range s.wanted().Attached {
		if !attached {
			continue
		}
		if err := s.openFIFO(ctx, stream); err != nil {
			s.close()
			return fmt.Errorf("opening %s: %w", s.paths[stream], err)
		}
	}
	return nil
}

func (s *stdio) openFIFO(ctx context.Context, stream int) (err error) {
	path := s.paths[stream]
	if !filepath.IsAbs(path) {
		return fmt.Errorf("a stream must be a FIFO: %w", errdefs.ErrNotImplemented)
	}
	if stream == agentapi.Stdin {
		// In this order and mode neither blocks, which would hold the shim's one processor.
		if s.otherEnds[stream], err = fifo.OpenFifo(ctx, path, unix.O_RDWR, 0); err == nil {
			s.fifos[stream], err = fifo.OpenFifo(ctx, path, unix.O_RDONLY, 0)
		}
		return err
	}
	// An output waits for its reader, or a short one could be gone before that arrives.
	if s.fifos[stream], err = fifo.OpenFifo(ctx, path, unix.O_WRONLY, 0); err == nil {
		s.otherEnds[stream], err = fifo.OpenFifo(ctx, path, unix.O_RDONLY, 0)
	}
	return err
}

// carry attaches to the streams in the background: the guest holds them back until then.
func (s *stdio) carry(guest *pod.Pod, id agentapi.ProcessID) {
	for stream, file := range s.fifos {
		if file == nil {
			continue
		}
		work := func() {
			defer file.Close()
			conn, err := s.attach(guest, id, stream)
			if err != nil {
				if s.inUse.Err() == nil && guest.Cause() == nil {
					slog.Warn("a stream was not attached", "sandbox", guest.ID, "process", id, "error", err)
				}
				return
			}
			defer conn.Close()
			defer context.AfterFunc(s.inUse, func() { _ = conn.Close() })()
			switch {
			case stream == agentapi.Stdin:
				_, _ = io.Copy(conn, file)
				// Our other end counts as a reader, and would keep containerd from learning that there is none.
				s.closeInput()
			case id.Exec == "":
				s.tallies[stream].to = &logWriter{Writer: file, folder: guest.LogFolder, sandboxID: guest.ID}
				_, _ = io.Copy(&s.tallies[stream], conn)
			default:
				_, _ = io.Copy(file, conn)
			}
		}
		if stream == agentapi.Stdin {
			go work()
		} else {
			s.output.Go(work)
		}
	}
}

func (s *stdio) attach(guest *pod.Pod, id agentapi.ProcessID, stream int) (io.ReadWriteCloser, error) {
	if err := guest.AwaitGuest(s.inUse); err != nil {
		return nil, err
	}
	resumable := id.Exec == "" && guest.Immovable() == nil
	return guest.Attach(s.inUse, agentapi.AttachRequest{ID: id, Stream: stream, Resumable: resumable, From: s.tallies[stream].position()})
}

// closeInput lets the input end, once containerd has closed its side too.
func (s *stdio) closeInput() {
	if end := s.otherEnds[agentapi.Stdin]; end != nil {
		_ = end.Close()
	}
}

// drain waits until all output has been passed on.
func (s *stdio) drain(ctx context.Context) {
	defer context.AfterFunc(ctx, s.close)()
	s.output.Wait()
}

func (s *stdio) close() {
	s.cancel()
	for stream := range s.fifos {
		for _, end := range []io.Closer{s.fifos[stream], s.otherEnds[stream]} {
			if end != nil {
				_ = end.Close()
			}
		}
	}
}
