// Package room tells when a file system is too full for pods to write in.
package room

import "golang.org/x/sys/unix"

// Least is the free space below which a file system counts as full, in bytes. Blocks that it reserves are not free.
const Least = 16 << 20

// IsFull is false of a path that can't be examined.
func IsFull(path string) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil {
		return false
	}
	// One that has no limit reports no total.
	return system.Blocks > 0 && system.Bavail*uint64(system.Bsize) < Least || system.Files > 0 && system.Ffree == 0
}
