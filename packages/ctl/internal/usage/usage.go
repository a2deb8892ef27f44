// Package usage reads what a pod's guest takes of the host.
package usage

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/nodeapi"
)

// Pod is one guest's use. None of it comes from the guest.
type Pod struct {
	SandboxID string `json:"sandbox_id"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	VCPUs     int    `json:"vcpus"`
	// MemoryBytes is the guest's RAM, and HostMemoryBytes what QEMU and virtiofsd have besides, with the files that they cache.
	MemoryBytes     int64 `json:"memory_bytes"`
	HostMemoryBytes int64 `json:"host_memory_bytes"`
	// CPUSeconds and Threads are of QEMU, with the guest, and of virtiofsd.
	CPUSeconds float64 `json:"cpu_seconds"`
	Threads    int64   `json:"threads"`
}

// Of leaves out the pods whose VMM is not running. root comes before every path.
func Of(root string, pods []nodeapi.Pod) []Pod {
	all := []Pod{}
	for _, pod := range pods {
		membership, err := os.ReadFile(fmt.Sprintf("%s/proc/%d/cgroup", root, pod.VMMPID))
		if err != nil {
			continue
		}
		folder := filepath.Join(root, "/sys/fs/cgroup", strings.TrimSpace(strings.TrimPrefix(string(membership), "0::")))
		read := func(file, format string) (value int64) {
			text, _ := os.ReadFile(filepath.Join(folder, file))
			_, _ = fmt.Sscanf(string(text), format, &value)
			return value
		}
		all = append(all, Pod{
			pod.SandboxID, pod.Name, pod.Namespace, pod.VCPUs, pod.MemoryBytes, read("memory.current", "%d"),
			float64(read("cpu.stat", "usage_usec %d")) / 1e6, read("pids.current", "%d"),
		})
	}
	return all
}
