// Package cpulist reads and writes lists of CPUs, as the kernel does: "0-3,8".
package cpulist

import (
	"slices"
	"strconv"
	"strings"
)

// Most is the size of a unix.CPUSet.
const Most = 1024

// Parse returns the CPUs in order, each once. It returns nil if any part is wrong.
func Parse(list string) (cpus []int) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= Most {
			return nil
		}
		for cpu := int(first); cpu <= int(last); cpu++ {
			if i, found := slices.BinarySearch(cpus, cpu); !found {
				cpus = slices.Insert(cpus, i, cpu)
			}
		}
	}
	return cpus
}

// Format takes the CPUs in any order.
func Format(cpus []int) string {
	var parts []string
	for cpus = slices.Compact(slices.Sorted(slices.Values(cpus))); len(cpus) > 0; {
		run := 1
		for run < len(cpus) && cpus[run] == cpus[0]+run {
			run++
		}
		part := strconv.Itoa(cpus[0])
		if run > 1 {
			part += "-" + strconv.Itoa(cpus[run-1])
		}
		parts, cpus = append(parts, part), cpus[run:]
	}
	return strings.Join(parts, ",")
}

// Without returns those of cpus that are not among others.
func Without(cpus, others []int) []int {
	return slices.DeleteFunc(slices.Clone(cpus), func(cpu int) bool { return slices.Contains(others, cpu) })
}
