package boot

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
)

// ForgetFiles drops the shared files that nothing uses, since each must be found again where the guest goes. The others keep their numbers.
func ForgetFiles() error {
	return errors.Join(countMove(), os.WriteFile("/proc/sys/vm/drop_caches", []byte("2"), 0))
}

// Arrive brings a guest that has been stopped up to date. A checkpoint may be restored twice.
func Arrive(seed []byte) error { return errors.Join(countMove(), reseed(seed), takeHostTime()) }

var moves atomic.Uint32

// countMove sets the files that the guest finds from now on apart from those that it has: see kernel/patches/guest.
func countMove() error {
	return os.WriteFile("/sys/module/fuse/parameters/moves", fmt.Append(nil, moves.Add(1)), 0)
}

// Processes lists the ids in /proc, as ps would find them.
func Processes() (ids []int, _ error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}
