// Package share is the folder that a guest sees through virtio-fs: its containers' roots and volumes.
//
// All mounts are made in the shim's own mount namespace. So they go when the shim goes, however that
// happens, and no removal of a folder on the host can ever descend into a volume.
package share

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// Share is one pod's folder. The shim mounts under staging. The guest gets view, the same folder
// read-only, so it can write in a volume but never swap a mount point for a link into the host.
type Share struct{ staging, view string }

// New makes the share in a folder. The process must have a mount namespace of its own.
func New(folder string) (*Share, error) {
	s := &Share{staging: filepath.Join(folder, "staging"), view: filepath.Join(folder, "view")}
	for _, step := range []func() error{
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") },
		func() error { return errors.Join(os.Mkdir(s.staging, 0o700), os.Mkdir(s.view, 0o700)) },
		func() error { return unix.Mount("share", s.staging, "tmpfs", 0, "mode=755,size=1m") },
		func() error { return unix.Mount("", s.staging, "", unix.MS_SHARED, "") },
		func() error { return bind(s.staging, s.view, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}) },
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("making the shared folder: %w", err)
		}
	}
	return s, nil
}

// View is the folder to serve to the guest.
func (s *Share) View() string { return s.view }

// AddRoot mounts a container's root, and returns its path in the guest.
func (s *Share) AddRoot(container string, mounts []mount.Mount) (string, error) {
	target := filepath.Join(s.staging, container, "root")
	if err := os.MkdirAll(target, 0o755); err != nil {
		return "", err
	}
	if err := mount.All(mounts, target); err != nil {
		return "", fmt.Errorf("mounting the container's root: %w", err)
	}
	return filepath.Join(agentapi.ShareFolder, container, "root"), nil
}

// Volume is a file or folder of the host.
type Volume struct {
	Source string
	// ReadOnly is enforced by the host, since the guest cannot be trusted to.
	ReadOnly bool
	// FollowsHost lets in what the host mounts below Source later, which is as writable as the host made it.
	FollowsHost bool
}

// AddVolume shares a volume under a name, and returns its path in the guest.
func (s *Share) AddVolume(container, name string, volume Volume) (string, error) {
	target := filepath.Join(s.staging, container, name)
	info, err := os.Stat(volume.Source)
	switch {
	case err != nil:
	case info.IsDir():
		err = os.Mkdir(target, 0o755)
	case info.Mode().IsRegular():
		err = os.WriteFile(target, nil, 0o644)
	default:
		err = errors.New("a guest can be given files and folders, but no socket, pipe or device of the host")
	}
	if err == nil {
		attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
		if volume.FollowsHost {
			attributes.Propagation = unix.MS_SLAVE
		}
		if volume.ReadOnly {
			attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		err = bind(volume.Source, target, attributes)
	}
	if err != nil {
		return "", fmt.Errorf("sharing %s: %w", volume.Source, err)
	}
	return filepath.Join(agentapi.ShareFolder, container, name), nil
}

// Remove unmounts all that a container was given. It removes nothing but empty mount points.
func (s *Share) Remove(container string) error {
	folder := filepath.Join(s.staging, container)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		target := filepath.Join(folder, entry.Name())
		for unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
			continue
		}
		err = errors.Join(err, os.Remove(target))
	}
	return errors.Join(err, os.Remove(folder))
}

// bind sets a mount's attributes before it is attached, so that no copy of it is ever without them.
func bind(source, target string, attributes unix.MountAttr) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
