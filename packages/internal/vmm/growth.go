package vmm

import (
	"context"
	"fmt"
)

const growthID = "growth"

// SpareSize rounds the most that a guest may gain up to whole blocks of its kernel's.
func SpareSize(growth int64) int64 {
	const block = 128 << 20
	return (growth + block - 1) &^ (block - 1)
}

// GrowMemory offers the guest the first bytes of its Config.Spare, once. It can reach no other part of that.
func (m *Machine) GrowMemory(ctx context.Context, spare *Memory, bytes int64) error {
	if err := spare.reserve(bytes); err != nil {
		return err
	}
	return m.setProperty(ctx, "/machine/peripheral/"+growthID, "requested-size", bytes)
}

// AddVCPUs takes a guest with one vCPU to so many.
func (m *Machine) AddVCPUs(ctx context.Context, count int) error {
	for core := 1; core < count; core++ {
		vcpu := map[string]any{"driver": "host-x86_64-cpu", "id": fmt.Sprint("vcpu", core), "socket-id": 0, "core-id": core, "thread-id": 0}
		if err := m.execute(ctx, "device_add", vcpu, nil); err != nil {
			return err
		}
	}
	return nil
}
