package share

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// controlFolders are where a write can take the node over.
var controlFolders = []string{"/dev", "/proc", "/run", "/sys"}

func within(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// WritableBelow lists the outermost writable mounts below a folder, relative to it. The CRI leaves those writable in a read-only volume.
// It finds none in the node's root or its controlFolders: whoever lends those read-only must not lose the node by it.
func WritableBelow(folder string) (names []string, _ error) {
	folder = filepath.Clean(folder)
	if source, err := os.Stat(folder); err != nil || !source.IsDir() || folder == "/" || within(controlFolders, folder) {
		return nil, nil
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(folder))
	slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return strings.Compare(a.Mountpoint, b.Mountpoint) })
	for _, mount := range mounts {
		name, isBelow := strings.CutPrefix(mount.Mountpoint, folder+"/")
		if !isBelow || within(names, name) {
			continue
		}
		// The table also has mounts that others hide.
		if fd, err := openWritableMount(folder, name); err == nil {
			names = append(names, name)
			_ = unix.Close(fd)
		}
	}
	return names, err
}

// openWritableMount follows no link below the folder, where a tenant may write.
func openWritableMount(folder, name string) (int, error) {
	parent, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(parent)
	fd, err := unix.Openat2(parent, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return 0, fmt.Errorf("opening %s: %w", name, err)
	}
	var file unix.Statx_t
	var system unix.Statfs_t
	err = errors.Join(unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE, &file), unix.Fstatfs(fd, &system))
	kind := file.Mode & unix.S_IFMT
	if err != nil || kind != unix.S_IFDIR && kind != unix.S_IFREG || file.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 || system.Flags&unix.ST_RDONLY != 0 {
		return 0, errors.Join(fmt.Errorf("%s is no writable mount of a file or folder", name), err, unix.Close(fd))
	}
	return fd, nil
}
