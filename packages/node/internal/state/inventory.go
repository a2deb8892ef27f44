package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
)

// Inventory is what prepare made of the hardware, and so what the daemon may lease.
//
// No lock keeps a lease from a VF that is about to be destroyed. Instead, prepare withdraws a pool
// from the inventory and then reads the leases, while the daemon writes a lease and then reads the
// inventory. At least one of them sees the other, and backs off.
type Inventory struct {
	Pools          []Pool   `json:"pools"`
	PoolProblems   []string `json:"pool_problems"`
	MemoryProblems []string `json:"memory_problems"`
	// PoolsWait and MemoryWaits are set if a reboot would end one of those problems.
	PoolsWait   bool `json:"pools_wait"`
	MemoryWaits bool `json:"memory_waits"`
}

// Pool is the VFs of one PF. One that is on its way out lists none.
type Pool struct {
	Name string      `json:"name"`
	PF   string      `json:"pf"`
	VFs  []device.VF `json:"vfs"`
	// Mediated is set if those stand for mediated devices, and PF for their parent.
	Mediated bool `json:"mediated,omitempty"`
}

// SetAside sums, for each NUMA node, the huge pages that come with those of the devices that count.
func (i Inventory) SetAside(c config.Config, pages []device.HugePages, counts func(device.VF) bool) map[int]int64 {
	sums := map[int]int64{}
	for _, pool := range i.Pools {
		each := config.ShareInGuest(c.PoolNamed(pool.Name).HugePages)
		if each == 0 || len(pages) == 0 {
			continue
		}
		for _, vf := range pool.VFs {
			if counts(vf) {
				sums[vf.HomeAmong(pages)] += each
			}
		}
	}
	return sums
}

// EveryDevice is for SetAside.
func EveryDevice(device.VF) bool { return true }

func (s Store) inventoryPath() string { return filepath.Join(s.root, "inventory.json") }

// Publish replaces the inventory.
func (s Store) Publish(inventory Inventory) error { return writeJSON(s.inventoryPath(), inventory) }

// InventoryReader reads the inventory again only when it has been replaced.
type InventoryReader struct {
	path string
	// last stays open, so that no later inventory can be given its inode.
	last *os.File
}

// InventoryReader returns a reader that has read nothing yet.
func (s Store) InventoryReader() *InventoryReader { return &InventoryReader{path: s.inventoryPath()} }

// Next returns the inventory if it has changed since the last call, and otherwise nil.
func (r *InventoryReader) Next() (*Inventory, error) {
	file, err := os.Open(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if sameFile(file, r.last) {
		return nil, file.Close()
	}
	var inventory Inventory
	if err := readJSON(r.path, &inventory); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.Close()
	r.last = file
	return &inventory, nil
}

// Close lets go of the last inventory that was read.
func (r *InventoryReader) Close() {
	if r.last != nil {
		_ = r.last.Close()
	}
}

func sameFile(a, b *os.File) bool {
	first, errA := a.Stat()
	second, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// LockInventory waits until the caller is the inventory's only writer.
func (s Store) LockInventory() (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(s.root, "inventory.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}
