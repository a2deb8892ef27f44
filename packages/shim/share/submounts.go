package share

import (
	"os"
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

// WritableBelow lists the outermost writable mounts below a folder, which the CRI leaves writable in a read-only volume.
// It finds none in the node's root or its controlFolders: whoever lends those read-only must not lose the node by it.
func WritableBelow(folder string) (paths []string, _ error) {
	if source, err := os.Stat(folder); err != nil || !source.IsDir() || folder == "/" || within(controlFolders, folder) {
		return nil, nil
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(folder))
	slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return strings.Compare(a.Mountpoint, b.Mountpoint) })
	for _, mount := range mounts {
		if path := mount.Mountpoint; path != folder && !within(paths, path) && isWritableMount(path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

// isWritableMount looks at the path itself, since the table also has mounts that others hide.
func isWritableMount(path string) bool {
	var file unix.Statx_t
	var system unix.Statfs_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &file) != nil || unix.Statfs(path, &system) != nil {
		return false
	}
	kind := file.Mode & unix.S_IFMT
	return (kind == unix.S_IFDIR || kind == unix.S_IFREG) && file.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 && system.Flags&unix.ST_RDONLY == 0
}
