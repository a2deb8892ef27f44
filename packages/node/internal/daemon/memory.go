package daemon

import (
	"cmp"
	"fmt"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/state"
)

// nobody is the id of no sandbox.
const nobody = "(nobody)"

// account is one NUMA node's guest memory, in bytes.
type account struct {
	node        int
	total, free int64
	// hasPages is also true if they all belong to devices.
	hasPages bool
}

// ledger sets the guests' bookings against the kernel's pools. The pages that come with a device
// are free only to the sandbox that has leased it: that is asker, which may be nobody. mu is held.
func (d *Daemon) ledger(asker string) []account {
	booked := map[int]int64{}
	for _, g := range d.guests {
		booked[g.NUMANode] += g.MemoryBytes
	}
	var accounts []account
	pools := d.opts.Host.HugePages()
	aside := d.inventory.SetAside(d.opts.Config, pools, state.EveryDevice)
	unbooked := d.inventory.SetAside(d.opts.Config, pools, func(vf device.VF) bool {
		l := d.leases[vf.Address]
		return l == nil || l.SandboxID != asker && d.guests[l.SandboxID] == nil
	})
	for _, pool := range pools {
		// The kernel's count misses what guests have yet to touch, and ours what others have taken.
		free := max(0, min(pool.Total-booked[pool.Node]-unbooked[pool.Node], pool.Free))
		accounts = append(accounts, account{pool.Node, max(0, pool.Total-aside[pool.Node]), free, pool.Total > 0})
	}
	return accounts
}

// room is the ledger as a pod sees it, to which the warm pool yields.
func (d *Daemon) room(asker string) []account {
	accounts := d.ledger(asker)
	for i := range accounts {
		for _, g := range d.yielding(accounts[i].node) {
			accounts[i].free += g.MemoryBytes
		}
	}
	return accounts
}

// size turns a pod's limits into its guest's memory and vCPUs.
func (d *Daemon) size(in nodeapi.AdmitRequest, settings kata.Settings) (memory int64, vcpus int, err error) {
	if in.MemoryLimit < 0 || in.MilliCPUs < 0 {
		return 0, 0, rpc.Errorf(nodeapi.CodeInvalid, "a pod's limits can't be negative: %d bytes, %d millicpus", in.MemoryLimit, in.MilliCPUs)
	}
	defaults, cpus := d.opts.Config.Guest, d.opts.CPUs
	if in.Dedicated {
		// It gets what it asks for, or is refused.
		cpus = config.MaxVCPUs
	}
	memory, vcpus = cmp.Or(settings.DefaultMemory, defaults.DefaultMemory), cmp.Or(min(settings.DefaultVCPUs, cpus), defaults.DefaultVCPUs)
	if limit := min(in.MemoryLimit, spelling.MaxSize); limit > 0 {
		if in.PartlyLimited {
			limit += memory
		}
		// Rounded down, so that a guest takes no more than the scheduler has counted.
		counted := (limit + min(in.MemoryOverhead, spelling.MaxSize)) &^ (hugepages.Size - 1)
		memory = max(limit+defaults.MemoryAllowance, counted, settings.AskedMemory)
	}
	if in.MilliCPUs > 0 {
		vcpus = int(min(max((in.MilliCPUs-1)/1000+1, int64(settings.AskedVCPUs)), int64(cpus), config.MaxVCPUs))
	}
	return hugepages.RoundUp(max(memory, config.MinGuestMemory)), min(vcpus, cmp.Or(settings.MaxVCPUs, vcpus)), nil
}

// accountFor picks the NUMA node of a guest's VF or, if that has no memory of its own, the emptiest.
func accountFor(accounts []account, home int) (_ account, atHome bool) {
	if i := slices.IndexFunc(accounts, func(a account) bool { return a.node == home && a.hasPages }); i >= 0 {
		return accounts[i], true
	}
	return slices.MaxFunc(accounts, func(a, b account) int { return cmp.Compare(a.free, b.free) }), false
}

// place finds the NUMA node for a guest, and has the warm pool make room there.
func (d *Daemon) place(sandboxID string, memory int64, home int) (int, error) {
	accounts, where := d.room(sandboxID), ""
	if len(accounts) == 0 {
		return 0, rpc.Errorf(nodeapi.CodeExhausted, "this node has no huge pages: see `fastiovctl check`")
	}
	chosen, atHome := accountFor(accounts, home)
	if atHome {
		where = ", where its VF is,"
	}
	if chosen.free >= memory {
		return chosen.node, d.yield(sandboxID, chosen.node, memory)
	}
	size := spelling.FormatSize
	figures := fmt.Sprintf("the guest needs %s, and NUMA node %d%s has %s free of %s", size(memory), chosen.node, where, size(chosen.free), size(chosen.total))
	return 0, rpc.Errorf(nodeapi.CodeExhausted, "not enough huge pages: %s; lower the pod's memory limit, or raise memory.huge_pages in %s", figures, config.Path)
}
