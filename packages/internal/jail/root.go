package jail

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// site is where the root is put together. Only the thread's own mount namespace sees that.
const site = "/run"

const inert = unix.MS_NOSUID | unix.MS_NOEXEC

// enterRoot moves to a read-only root that has only what the jail lists, and the process's own part of /proc.
func (j *Jail) enterRoot() error {
	unix.Umask(0o022)
	for _, step := range []func() error{
		// Or the unmount below would reach the mounts that these are copies of.
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return unix.Mount("jail", site, "tmpfs", inert, "mode=755") },
		func() error {
			return mount("proc", "/proc", "proc", inert|unix.MS_NODEV, "subset=pid,hidepid=invisible")
		},
		func() error { return mount(j.Folder, j.Folder, "", unix.MS_BIND|unix.MS_REC, "") },
		j.makeDevices,
		j.makeLinks,
		func() error {
			sealed := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID}
			return unix.MountSetattr(unix.AT_FDCWD, site, unix.AT_RECURSIVE, &sealed)
		},
		func() error { return unix.Chdir(site) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	place := filepath.Join(site, target)
	if err := cmp.Or(os.MkdirAll(place, 0o755), unix.Mount(source, place, kind, flags, options)); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

// makeDevices gives the user nodes of its own, so the host's keep their owner.
func (j *Jail) makeDevices() error {
	for _, path := range append([]string{os.DevNull}, j.Devices...) {
		var device unix.Stat_t
		if err := unix.Stat(path, &device); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		node := filepath.Join(site, path)
		err := cmp.Or(
			os.MkdirAll(filepath.Dir(node), 0o755),
			unix.Mknod(node, unix.S_IFCHR|0o600, int(device.Rdev)),
			unix.Chown(node, int(j.User), int(j.User)))
		if err != nil {
			return fmt.Errorf("copying %s: %w", path, err)
		}
	}
	return nil
}

func (j *Jail) makeLinks() error {
	for path, target := range j.Links {
		link := filepath.Join(site, path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link)); err != nil {
			return err
		}
	}
	return nil
}
