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
	"sync"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// Share is one pod's folder. The shim mounts under staging. The guest gets view, the same folder
// read-only, so it can write in a volume but never swap a mount point for a link into the host.
type Share struct {
	staging, view string

	lock      sync.Mutex
	volumes   map[volumeKey]*mountedVolume
	namesUsed int
}

// New makes the share in a folder. The process must have a mount namespace of its own.
func New(folder string) (*Share, error) {
	s := &Share{staging: filepath.Join(folder, "staging"), view: filepath.Join(folder, "view"), volumes: map[volumeKey]*mountedVolume{}}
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

// RootOf is where a container's root is mounted, in the shim's namespace.
func (s *Share) RootOf(container string) string {
	return filepath.Join(s.staging, container, agentapi.RootFolder)
}

// AddRoot mounts a container's root, and returns its path in the guest.
func (s *Share) AddRoot(container string, mounts []mount.Mount) (string, error) {
	target := s.RootOf(container)
	if err := os.MkdirAll(target, 0o755); err != nil {
		return "", err
	}
	if err := s.mountWithoutDevices(mounts, target); err != nil {
		return "", fmt.Errorf("mounting the container's root: %w", err)
	}
	return filepath.Join(agentapi.ShareFolder, container, agentapi.RootFolder), nil
}

// mountWithoutDevices keeps the file server from opening a device node that an image brings.
// The mounts are made aside, since their copies in the view would not follow a later change.
func (s *Share) mountWithoutDevices(mounts []mount.Mount, target string) error {
	if len(mounts) == 0 {
		return nil
	}
	aside, err := os.MkdirTemp(filepath.Dir(s.staging), "root")
	if err != nil {
		return err
	}
	if err = mount.All(mounts, aside); err == nil {
		err = unix.MountSetattr(unix.AT_FDCWD, aside, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV})
	}
	if err == nil {
		err = unix.Mount(aside, target, "", unix.MS_MOVE, "")
	}
	return errors.Join(err, removeMount(aside))
}

// Remove unmounts all that only this container was given. It removes nothing but empty mount points.
func (s *Share) Remove(container string) error {
	folder := filepath.Join(s.staging, container)
	return errors.Join(s.releaseVolumes(container), removeMount(filepath.Join(folder, agentapi.RootFolder)), removeMount(folder))
}

// removeMount succeeds if the target does not exist.
func removeMount(target string) error {
	for unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
		continue
	}
	if err := os.Remove(target); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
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
