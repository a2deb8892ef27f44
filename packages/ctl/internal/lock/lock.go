// Package lock keeps two runs of fastiovctl from doing the same work at once.
package lock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Take locks a file or a folder until release is called. If another process has it, Take fails with busy, or waits if that is nil.
func Take(path string, busy error) (release func(), _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	release = func() { _ = file.Close() }
	how := unix.LOCK_EX
	if busy != nil {
		how |= unix.LOCK_NB
	}
	if err = unix.Flock(int(file.Fd()), how); errors.Is(err, unix.EWOULDBLOCK) {
		err = busy
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}
