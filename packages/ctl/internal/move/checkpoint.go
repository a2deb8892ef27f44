package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/podstream"
	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/room"
	"fastiov/packages/internal/rpc"
)

// atOnce is QEMU's longest downtime, with which it stops a guest before it has sent much.
const atOnce = 2000 * time.Second

// Saved describes a checkpoint.
type Saved struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

// Checkpoint writes a pod to a new file, and removes the pod once that is on the disk.
func (n Node) Checkpoint(ctx context.Context, sandboxID, path string) (Saved, error) {
	if _, err := os.Lstat(path); err == nil {
		return Saved{}, fmt.Errorf("%s exists, and is never replaced", path)
	}
	// It has no name until it is whole, so nothing is left of one that fails.
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return Saved{}, fmt.Errorf("making a file: %w", err)
	}
	defer file.Close()
	d, err := n.begin(ctx, sandboxID)
	if err != nil {
		d.close()
		return Saved{}, err
	}
	out := podstream.NewFileWriter(roomyFile{file})
	undo, err := n.hold(d.Guest, d.pod, "")
	for _, step := range []func() error{
		func() error { return out.WriteJSON(podstream.Manifest, 0, d.manifest) },
		func() error { return d.sendRoot(out, true) },
		func() error { return d.sendGuest(ctx, out, atOnce) },
		out.Seal, file.Sync,
		func() error { return name(file, path) },
	} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		undo()
		return Saved{}, d.stay(ctx, err)
	}
	ctx = context.WithoutCancel(ctx)
	size, err := file.Seek(0, io.SeekCurrent)
	_, uncommitted := moving.Commit.Call(ctx, d.shim.Dial, rpc.Empty{})
	if err = cmp.Or(err, uncommitted, d.end(ctx)); err != nil {
		err = fmt.Errorf("the pod is saved in %s, but %w", path, err)
	}
	return Saved{path, size}, err
}

// roomyFile leaves alone the blocks that are reserved for the node's own use.
type roomyFile struct{ *os.File }

func (f roomyFile) Write(data []byte) (int, error) {
	if room.IsFull(f.Name()) {
		return 0, fmt.Errorf("%s: %w", f.Name(), unix.ENOSPC)
	}
	return f.File.Write(data)
}

func name(file *os.File, path string) error {
	if err := unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", file.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW); err != nil {
		return fmt.Errorf("making %s: %w", path, err)
	}
	return atomicfile.SyncName(path)
}

// Restore makes a pod from a checkpoint, and returns its sandbox's id, even with an error if the pod runs. The file stays.
func (n Node) Restore(ctx context.Context, path string) (sandboxID string, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(err, fmt.Errorf("%s is no plain file", path))
	}
	a := &arrival{Node: n, ticket: moving.Ticket{Saved: true}}
	if a.in, err = podstream.OpenFile(file, info.Size()); err == nil {
		err = a.inspect(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("%s is refused: %w", path, err)
	}
	for _, step := range []func(context.Context) error{a.prepare, a.load} {
		if err == nil {
			err = step(ctx)
		}
	}
	// An interruption from here on would leave it unknown whether the guest has run.
	if ctx = context.WithoutCancel(ctx); err == nil {
		err = a.run(ctx)
	}
	if err == nil {
		sandboxID, err = a.sandboxID, a.attach(ctx)
	}
	return sandboxID, errors.Join(err, a.close(ctx))
}
