// Package strays removes the network namespaces that containerd has forgotten.
//
// containerd makes a pod's namespace, then records it, and only then brings its loopback up.
// If it is killed before the record, nothing else would ever remove the namespace.
package strays

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Folder is where containerd keeps its pods' namespaces.
const Folder = "/run/netns"

// Remove removes each pod's namespace in which no link is up. containerd must not be running.
// It takes no harm from the loss of one that it did record, since that pod never started.
func Remove(folder string) error {
	paths, failures := filepath.Glob(filepath.Join(folder, "cni-*"))
	for _, path := range paths {
		used, err := hasLinkUp(path)
		if err == nil && !used {
			slog.Warn("removing the network namespace of a start that was cut off", "netns", path)
			_ = unix.Unmount(path, unix.MNT_DETACH) // If it stays mounted, the removal says so.
			err = os.Remove(path)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", path, err))
		}
	}
	return failures
}

func hasLinkUp(path string) (bool, error) {
	var system unix.Statfs_t
	// The file comes first, and the namespace is then mounted on it.
	if err := unix.Statfs(path, &system); err != nil || system.Type != unix.NSFS_MAGIC {
		return false, err
	}
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return false, err
	}
	defer namespace.Close()
	handle, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return false, err
	}
	defer handle.Close()
	links, err := handle.LinkList()
	return slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Attrs().Flags&net.FlagUp != 0 }), err
}
