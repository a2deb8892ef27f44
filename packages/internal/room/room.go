// Package room tells when a file system is too full for pods to write in. Blocks that it reserves don't count as free.
package room

import "golang.org/x/sys/unix"

// IsFull says that pods' output must be dropped.
func IsFull(path string) bool { return hasLess(path, 16<<20) }

// IsShort is true sooner than IsFull, and so stays true while a flood hovers at that mark.
func IsShort(path string) bool { return hasLess(path, 32<<20) }

// hasLess is false of a path that can't be examined.
func hasLess(path string, bytes uint64) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil {
		return false
	}
	// One that has no limit reports no total.
	return system.Blocks > 0 && system.Bavail*uint64(system.Bsize) < bytes || system.Files > 0 && system.Ffree == 0
}
