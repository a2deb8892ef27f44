package vmm

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
)

// OpenFiles yields each descriptor of a process, with the kernel's name for its file. One that has ended has none.
func OpenFiles(pid int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is well formed.
		for _, link := range links {
			descriptor, _ := strconv.Atoi(filepath.Base(link))
			if name, err := os.Readlink(link); err == nil && !yield(descriptor, name) {
				return
			}
		}
	}
}
