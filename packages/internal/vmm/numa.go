package vmm

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/jail"
)

// AnyNode leaves the choice of a NUMA node to the kernel.
const AnyNode = -1

// onNode runs work on a spare thread that is tied to a NUMA node. A process that it starts inherits that.
func onNode(node int, work func() error) error {
	return jail.OnSpareThread(func() error {
		if err := tieThread(node); err != nil {
			return fmt.Errorf("moving to NUMA node %d: %w", node, err)
		}
		return work()
	})
}

func tieThread(node int) error {
	if node == AnyNode {
		return nil
	}
	// Preferred and not bound: a page from the wrong node is better than SIGBUS.
	var nodes, allowed, local unix.CPUSet
	nodes.Set(node)
	_, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, unix.MPOL_PREFERRED, uintptr(unsafe.Pointer(&nodes)), 8*unsafe.Sizeof(nodes))
	if errno != 0 {
		return errno
	}
	list, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", node))
	if err != nil {
		return err
	}
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for _, cpu := range ParseCPUList(string(list)) {
		if allowed.IsSet(cpu) {
			local.Set(cpu)
		}
	}
	if local.Count() == 0 {
		return nil
	}
	return unix.SchedSetaffinity(0, &local)
}

// Confine lets a thread run only on these CPUs.
func Confine(thread int, cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return unix.SchedSetaffinity(thread, &set)
}

// mostCPUs is the size of a unix.CPUSet.
const mostCPUs = 1024

// ParseCPUList reads the kernel's "0-3,8".
func ParseCPUList(list string) (cpus []int) {
	for part := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		from, to, _ := strings.Cut(part, "-")
		first, err := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for cpu := first; err == nil && cpu <= max(first, last) && cpu < mostCPUs; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
