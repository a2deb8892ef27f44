package prepare

import (
	"fmt"

	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/state"
)

// hostMemory is never reserved: a node that can't run sshd can't have its node.toml mended.
const hostMemory = 512 * spelling.MiB

// memory sets fastiovd's switch and sizes the huge page pools, and returns where that fell short,
// and whether a reboot would do better.
func (n Node) memory() (problems []string, waits bool, err error) {
	report := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	size := spelling.FormatSize
	if err := n.Host.SetIdleZeroing(n.Config.FastPath.DecoupledZeroing); err != nil {
		report("switching fastiovd: %v", err)
	}
	guests, err := n.Store.Guests.All()
	if err != nil {
		return nil, false, err
	}
	booked := map[int]int64{}
	for _, guest := range guests {
		booked[guest.NUMANode] += guest.MemoryBytes
	}

	pools := n.Host.HugePages()
	sizes, total := make([]int64, len(pools)), int64(0)
	for i, pool := range pools {
		if sizes[i], err = n.Host.NodeMemory(pool.Node); err != nil {
			report("NUMA node %d: %v", pool.Node, err)
		}
		total += sizes[i]
	}
	if total == 0 {
		report("the kernel offers no 2 MiB huge pages")
		return problems, false, nil
	}
	pages := hugepages.RoundUp(n.Config.HugePages.Of(total)) / hugepages.Size
	if most := max(0, total-hostMemory) / hugepages.Size; pages > most {
		report("memory.huge_pages asks for %s, but the machine has %d MiB and the host keeps %s: reserving %s",
			size(pages*hugepages.Size), total/spelling.MiB, size(hostMemory), size(most*hugepages.Size))
		pages = most
	}

	for i, share := range spread(pages, sizes) {
		pool, want := pools[i], share*hugepages.Size
		if want < booked[pool.Node] {
			report("NUMA node %d keeps %s of huge pages for its pods, and not %s: run `fastiovctl config apply` when they have ended",
				pool.Node, size(booked[pool.Node]), size(want))
			want, waits = booked[pool.Node], true
		}
		if want == pool.Total {
			continue
		}
		if got, err := n.Host.ReserveHugePages(pool.Node, want); err != nil {
			report("reserving huge pages on NUMA node %d: %v", pool.Node, err)
		} else if got < want {
			report("NUMA node %d gave %s of huge pages, of the %s asked for: its memory is in use or fragmented; reboot, or lower memory.huge_pages",
				pool.Node, size(got), size(want))
			waits = true
		}
	}
	return problems, waits, nil
}

// checkSetAside reports devices whose huge pages don't exist.
func (n Node) checkSetAside(inventory *state.Inventory) {
	pages := n.Host.HugePages()
	wanted := inventory.SetAside(n.Config, pages, state.EveryDevice)
	for _, pool := range pages {
		if wanted[pool.Node] > pool.Total {
			inventory.PoolProblems = append(inventory.PoolProblems, fmt.Sprintf("huge_pages_each comes to %s for the devices of NUMA node %d, which has %s: raise memory.huge_pages",
				spelling.FormatSize(wanted[pool.Node]), pool.Node, spelling.FormatSize(pool.Total)))
		}
	}
}

// spread divides all the pages among nodes, in proportion to their sizes.
func spread(pages int64, sizes []int64) []int64 {
	var rest int64
	for _, size := range sizes {
		rest += size / hugepages.Size
	}
	shares := make([]int64, len(sizes))
	for i, size := range sizes {
		if weight := size / hugepages.Size; weight > 0 {
			shares[i] = pages * weight / rest
			pages, rest = pages-shares[i], rest-weight
		}
	}
	return shares
}
