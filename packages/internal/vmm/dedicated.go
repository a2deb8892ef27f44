package vmm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Dedicate gives each vCPU of a guest with Config.Dedicated its CPU. Call it after WaitRunning, and before Continue.
func (m *Machine) Dedicate(ctx context.Context, cpus []int) (err error) {
	m.monitor.follow()
	if m.vcpus, err = m.VCPUThreads(ctx); err != nil {
		return err
	}
	if len(m.vcpus) != len(cpus) {
		return fmt.Errorf("QEMU has %d vCPUs for %d cores", len(m.vcpus), len(cpus))
	}
	for i, thread := range m.vcpus {
		if err := Confine(thread, cpus[i:i+1]); err != nil {
			return fmt.Errorf("moving vCPU %d to CPU %d: %w", i, cpus[i], err)
		}
	}
	return nil
}

// ClearCores moves away the threads that KVM starts from a vCPU's, at its first run.
func (m *Machine) ClearCores() error {
	var elsewhere unix.CPUSet
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", m.PID))
	if err == nil {
		err = unix.SchedGetaffinity(m.PID, &elsewhere)
	}
	if err != nil {
		return fmt.Errorf("finding QEMU's threads: %w", err)
	}
	for _, entry := range threads {
		if thread, _ := strconv.Atoi(entry.Name()); !slices.Contains(m.vcpus, thread) {
			_ = unix.SchedSetaffinity(thread, &elsewhere) // It may have ended.
		}
	}
	return nil
}

// Continue lets a guest run that is stopped, and does nothing to one that runs.
func (m *Machine) Continue(ctx context.Context) error { return m.execute(ctx, "cont", nil, nil) }
