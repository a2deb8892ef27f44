package vmm

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/cpulist"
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
	for _, cpu := range cpulist.Parse(string(list)) {
		if allowed.IsSet(cpu) {
			local.Set(cpu)
		}
	}
	// It is set even then, or joining a cgroup would widen it to the dedicated cores.
	if local.Count() == 0 {
		local = allowed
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
