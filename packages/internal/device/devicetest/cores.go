package devicetest

import (
	"fmt"

	"fastiov/packages/internal/cpulist"
)

// AddCores gives each of two NUMA nodes four cores. Core n has the threads n and n+8. A list of CPUs is set aside.
func (m *Machine) AddCores(quiet string) {
	const folder = "/sys/devices/system/cpu/"
	for cpu := range 16 {
		m.Set(fmt.Sprintf("%scpu%d/topology/thread_siblings_list", folder, cpu), cpulist.Format([]int{cpu % 8, cpu%8 + 8}))
		m.Set(fmt.Sprintf("%scpu%d/node%d", folder, cpu, cpu%8/4), "")
	}
	for name, list := range map[string]string{"online": "0-15", "isolated": quiet, "nohz_full": quiet} {
		m.Set(folder+name, list)
	}
}
