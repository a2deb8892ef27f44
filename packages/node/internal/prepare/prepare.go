// Package prepare brings the hardware to what the configuration asks for: VFs and huge pages.
//
// It can run at any time. It changes only what differs, takes nothing from a pod, and makes do with
// what it gets: a shortfall is recorded in the inventory, and is no error.
package prepare

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/state"
)

// Node is a machine, and what it should become.
type Node struct {
	Host   device.Host
	Store  state.Store
	Config config.Config
	CDI    cdi.Folder
}

// All prepares the memory and the pools.
func (n Node) All(ctx context.Context) error {
	return n.update(func(inventory *state.Inventory) (err error) {
		// Memory comes first, while it is least fragmented.
		if inventory.MemoryProblems, inventory.MemoryWaits, err = n.memory(); err != nil {
			return err
		}
		return n.pools(ctx, inventory)
	})
}

// Pools prepares the pools alone, for a PF that has just appeared.
func (n Node) Pools(ctx context.Context) error {
	return n.update(func(inventory *state.Inventory) error { return n.pools(ctx, inventory) })
}

func (n Node) update(change func(*state.Inventory) error) error {
	unlock, err := n.Store.LockInventory()
	if err != nil {
		return err
	}
	defer unlock()
	reader := n.Store.InventoryReader()
	defer reader.Close()
	inventory, err := reader.Next()
	if err != nil {
		slog.Warn("the inventory is made afresh", "error", err)
	}
	if inventory == nil {
		inventory = &state.Inventory{}
	}
	if err := n.withdrawStaleFiles(); err != nil {
		return err
	}
	if err := change(inventory); err != nil {
		return err
	}
	for _, pool := range inventory.Pools {
		slog.Info("pool", "name", pool.Name, "pf", pool.PF, "vfs", len(pool.VFs))
	}
	for _, problem := range slices.Concat(inventory.MemoryProblems, inventory.PoolProblems) {
		slog.Warn(problem)
	}
	return n.Store.Publish(*inventory)
}

// withdrawStaleFiles keeps a pod whose device has gone, as with its driver, from the next that gets its group's number.
func (n Node) withdrawStaleFiles() error {
	leases, err := n.Store.Leases.All()
	for _, lease := range leases {
		if lease.HasStaleFiles(n.Host) {
			err = errors.Join(err, n.CDI.Set(lease.SandboxID, nil, 0))
		}
	}
	return err
}
