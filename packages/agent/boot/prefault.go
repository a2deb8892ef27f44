package boot

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// MapProgram maps all of the agent's code and constants, so that no copy of a template faults on them.
// The pages are the host's, and cost the guest only page tables.
func MapProgram() error {
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access); err != nil || !strings.Contains(line, " /") || access[1] == 'w' {
			continue
		}
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_POPULATE_READ); errno != 0 {
			return fmt.Errorf("mapping the agent: %w", errno)
		}
	}
	return err
}
