package introspect

import (
	"fmt"
	"strconv"
	"strings"
)

// Layout is where a kernel keeps its processes. The build of that kernel writes it: see kernel/guest-layout.c.
type Layout struct {
	directMap, kernelMap, initTask, kernelThreadFlag uint64
	// The rest are offsets in a task_struct, but threadHead, which is in a signal_struct.
	taskSize, tasks, children, sibling, parent, pid, name, flags, startTime, signal, threadNode, threadHead uint64
}

const nameSize = 16

// ParseLayout reads lines of a name and a number.
func ParseLayout(text string) (l Layout, _ error) {
	values := map[string]uint64{}
	for line := range strings.Lines(text) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		// The compiler writes an address as a negative number.
		if signed, err := strconv.ParseInt(digits, 0, 64); err == nil {
			values[name] = uint64(signed)
		} else if unsigned, err := strconv.ParseUint(digits, 0, 64); err == nil {
			values[name] = unsigned
		}
	}
	// A structure is read whole, and then each field from that.
	const largestTask, largestField = 64 << 10, 16
	for name, to := range map[string]*uint64{
		"direct_map": &l.directMap, "kernel_map": &l.kernelMap, "init_task": &l.initTask, "kernel_thread_flag": &l.kernelThreadFlag, "task_size": &l.taskSize,
		"tasks": &l.tasks, "children": &l.children, "sibling": &l.sibling, "real_parent": &l.parent, "tgid": &l.pid, "comm": &l.name,
		"flags": &l.flags, "start_time": &l.startTime, "signal": &l.signal, "thread_node": &l.threadNode, "thread_head": &l.threadHead,
	} {
		value, given := values[name]
		if !given {
			return l, fmt.Errorf("the guest kernel's layout lacks %s", name)
		}
		*to = value
	}
	last := max(l.tasks, l.children, l.sibling, l.parent, l.pid, l.name, l.flags, l.startTime, l.signal, l.threadNode)
	if l.taskSize > largestTask || l.taskSize < largestField || last > l.taskSize-largestField {
		return l, fmt.Errorf("the guest kernel's layout has a field at %d in a task of %d bytes", last, l.taskSize)
	}
	return l, nil
}
