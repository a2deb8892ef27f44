package kubelet

import (
	"fmt"
	"os"
	"strings"
)

// Memory is the machine's, in bytes.
type Memory struct {
	// Pool is the guests' huge pages. Kernel is what it has or keeps back at this moment, which no cgroup shows.
	Total, Pool, Kernel int64
}

// ReadMemory takes the pool's size from the caller, as the node daemon is the judge of that.
func ReadMemory(root string, pool int64) (Memory, error) {
	text, err := os.ReadFile(root + "/proc/meminfo")
	bytes := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		var name string
		var kib int64
		if _, err := fmt.Sscan(line, &name, &kib); err == nil {
			bytes[name] = kib << 10
		}
	}
	total := bytes["MemTotal:"]
	return Memory{total, pool, max(total-pool-bytes["MemAvailable:"]-bytes["AnonPages:"]-bytes["Shmem:"], 0)}, err
}
