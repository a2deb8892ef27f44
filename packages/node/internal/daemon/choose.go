package daemon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
)

// member is a VF in a pool.
type member struct {
	device.VF
	pool string
}

// shortage is why no VF can be leased. One that passes is worth waiting out.
type shortage struct {
	err    error
	passes bool
}

// members lists the inventory's VFs that match. mu is held, as it is in all of this file's helpers.
func (d *Daemon) members(selector nodeapi.Selector) []member {
	var members []member
	for _, pool := range d.inventory.Pools {
		if selector.Pool != "" && selector.Pool != pool.Name {
			continue
		}
		for _, vf := range pool.VFs {
			if selector.Address == "" || selector.Address == vf.Address {
				members = append(members, member{vf, pool.Name})
			}
		}
	}
	return members
}

func (d *Daemon) find(address string) (member, bool) {
	if found := d.members(nodeapi.Selector{Address: address}); address != "" && len(found) > 0 {
		return found[0], true
	}
	return member{}, false
}

// stateOf derives a VF's state from the books, and gives the reason for it if there is one.
func (d *Daemon) stateOf(vf device.VF) (nodeapi.State, string) {
	if reason := cmp.Or(vf.Fault, d.quarantine[vf.Address]); reason != "" {
		return nodeapi.Quarantined, reason
	}
	switch l := d.leases[vf.Address]; {
	case l == nil:
		return nodeapi.Free, ""
	case l.Releasing:
		return nodeapi.Releasing, l.obstacle
	case l.isPooled():
		return nodeapi.Warm, ""
	case d.guests[l.SandboxID].running():
		return nodeapi.InUse, ""
	}
	return nodeapi.Leased, ""
}

// choose picks the best free or warm VF that works. With a shortage that passes, it returns one that is on its way back.
func (d *Daemon) choose(in nodeapi.LeaseRequest, allocated allocations) (member, *shortage) {
	members := d.keepOrdinary(d.members(in.Selector), in, allocated)
	if len(members) == 0 {
		return member{}, &shortage{err: d.noSuchVF(in.Selector)}
	}
	if members = d.narrow(members, in, allocated); len(members) == 0 {
		return member{}, &shortage{err: rpc.Errorf(nodeapi.CodeExhausted, "no free VF %s: kubelet has given them all to other pods", scope(in.Selector))}
	}
	var free, returning []member
	counts := map[nodeapi.State]int{}
	var causes []string
	for _, m := range members {
		state, reason := d.stateOf(m.VF)
		counts[state]++
		switch {
		case state.Leasable():
			free = append(free, m)
		// A pod with a fallback waits only for a warm guest's.
		case state == nodeapi.Releasing && d.leases[m.Address].isPooled():
			returning = slices.Insert(returning, 0, m)
		case state == nodeapi.Releasing:
			returning = append(returning, m)
		case state == nodeapi.Quarantined && len(causes) == 0:
			causes = append(causes, fmt.Sprintf("%s is quarantined: %s", m.Address, reason))
		}
	}
	room := d.expectedRoom(d.room(nobody))
	d.rank(free, in.SandboxID, maps.Clone(room))
	d.preferWarm(free, in, room)
	for _, m := range free {
		err := d.device(m.VF).Check()
		if err == nil {
			return m, nil
		}
		if len(causes) < 3 && !slices.Contains(causes, err.Error()) {
			causes = append(causes, err.Error())
		}
	}

	var tally []string
	for _, state := range []nodeapi.State{nodeapi.InUse, nodeapi.Leased, nodeapi.Releasing, nodeapi.Quarantined} {
		if counts[state] > 0 {
			tally = append(tally, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	if len(free) > 0 {
		tally = append(tally, fmt.Sprintf("%d unusable", len(free)))
	}
	message := fmt.Sprintf("no free VF %s: of %d, %s", scope(in.Selector), len(members), strings.Join(tally, ", "))
	err := rpc.Errorf(nodeapi.CodeExhausted, "%s", strings.Join(append([]string{message}, causes...), "; "))
	if i := slices.IndexFunc(returning, func(m member) bool { return d.device(m.VF).Check() == nil }); i >= 0 {
		return returning[i], &shortage{err: err, passes: true}
	}
	return member{}, &shortage{err: err}
}

func scope(selector nodeapi.Selector) string {
	switch {
	case selector.Address != "":
		return "with deviceID " + selector.Address
	case selector.Pool != "":
		return "in pool " + selector.Pool
	}
	return "on this node"
}

// expectedRoom is each NUMA node's free memory, once the pods that have a VF there are admitted.
func (d *Daemon) expectedRoom(accounts []account) map[int]int64 {
	room := map[int]int64{}
	for _, account := range accounts {
		room[account.node] = account.free
	}
	// A pod's size is unknown until its admission. In a burst, that comes after many more leases.
	for _, l := range d.leases {
		if !l.NoDevice && !l.Releasing && d.guests[l.SandboxID] == nil {
			room[l.VF.NUMANode] -= d.opts.Config.Guest.DefaultMemory
		}
	}
	return room
}

// rank puts first the NUMA node of the sandbox's other VFs, then the node with the most guest memory
// to spare, and there the PF with the most free VFs, which spreads the pods over the ports.
func (d *Daemon) rank(free []member, sandboxID string, room map[int]int64) {
	if node := home(d.leasesOf(sandboxID)); node != device.AnyNode {
		room[node] = math.MaxInt64
	}
	spare := map[string]int{}
	for _, m := range free {
		spare[m.PF]++
	}
	slices.SortStableFunc(free, func(a, b member) int {
		return cmp.Or(cmp.Compare(room[b.NUMANode], room[a.NUMANode]), cmp.Compare(spare[b.PF], spare[a.PF]))
	})
}

// home is the NUMA node of a sandbox's first VF.
func home(leases []*lease) int {
	for _, l := range leases {
		if !l.NoDevice && !l.Releasing {
			return l.VF.NUMANode
		}
	}
	return device.AnyNode
}

// noSuchVF tells a mistake in the network's configuration from a node that has no VFs.
func (d *Daemon) noSuchVF(selector nodeapi.Selector) error {
	var pools []string
	for _, pool := range d.inventory.Pools {
		pools = append(pools, pool.Name)
	}
	for _, pool := range d.opts.Config.Pools {
		if !slices.Contains(pools, pool.Name) {
			pools = append(pools, pool.Name)
		}
	}
	if selector.Pool != "" && len(pools) > 0 && !slices.Contains(pools, selector.Pool) {
		return rpc.Errorf(nodeapi.CodeInvalid, "pool: this node has no pool %.64q; %s", selector.Pool, spelling.Suggest(selector.Pool, pools))
	}
	if anyAddress := (nodeapi.Selector{Pool: selector.Pool}); selector.Address != "" && len(d.members(anyAddress)) > 0 {
		return rpc.Errorf(nodeapi.CodeInvalid, "deviceID: %.64q is no VF %s; accepted: an address that `fastiovctl vfs` lists",
			selector.Address, scope(anyAddress))
	}
	return rpc.Errorf(nodeapi.CodeExhausted, "there is no VF %s: %s", scope(selector),
		cmp.Or(strings.Join(d.inventory.PoolProblems, "; "), "see `fastiovctl check`"))
}

// Serves implements nodeapi.Serves.
func (d *Daemon) Serves(_ context.Context, selector nodeapi.Selector) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	if len(d.members(selector)) == 0 {
		return d.noSuchVF(selector)
	}
	return nil
}

// FindUplink implements nodeapi.FindUplink.
func (d *Daemon) FindUplink(ctx context.Context, in nodeapi.LeaseRequest) (nodeapi.Uplink, error) {
	allocated, err := d.askKubelet(ctx, in)
	if err != nil {
		return nodeapi.Uplink{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	chosen, lack := d.choose(in, allocated)
	if lack != nil && !lack.passes {
		return nodeapi.Uplink{}, lack.err
	}
	return nodeapi.Uplink{Pool: chosen.pool, Interface: d.opts.Host.Identify(chosen.VF).PFName}, nil
}
