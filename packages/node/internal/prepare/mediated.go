package prepare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/node/internal/state"
)

// mediatedPools makes and removes mediated devices. It starts from sysfs, so a run that was cut off leaves nothing that the next misses.
func (n Node) mediatedPools(before []state.Pool, inventory *state.Inventory) error {
	types := n.Host.MediatedTypes()
	var surplus []device.VF
	for _, t := range types {
		for _, vf := range n.Host.Instances(t) {
			if !slices.ContainsFunc(n.Config.Pools, func(pool config.Pool) bool { return wants(pool, vf) }) {
				surplus = append(surplus, vf)
			}
		}
	}
	kept, err := n.removeMediated(surplus, before, inventory)
	if err != nil {
		return err
	}
	for _, pool := range n.Config.Pools {
		if pool.Parent == "" {
			continue
		}
		made, err := n.makeMediated(pool)
		if inventory.Pools = append(inventory.Pools, made); err != nil {
			inventory.PoolProblems = append(inventory.PoolProblems, fmt.Sprintf("pool %s: %v", pool.Name, err))
		}
	}
	for _, vf := range kept {
		inventory.PoolsWait = true
		inventory.PoolProblems = append(inventory.PoolProblems, fmt.Sprintf(
			"%s keeps its device %s of type %s while that is in use: run `fastiovctl config apply` when its pod has ended", vf.PF, vf.Address, vf.Mediation.Type))
	}
	return nil
}

func wants(pool config.Pool, vf device.VF) bool {
	return pool.Parent == vf.PF && pool.Type == vf.Mediation.Type && vf.Index < cmp.Or(pool.Instances, config.MaxInstances)
}

// removeMediated returns the devices that have to stay.
func (n Node) removeMediated(surplus []device.VF, before []state.Pool, inventory *state.Inventory) (kept []device.VF, _ error) {
	if surplus == nil {
		return nil, nil
	}
	// Withdraw, and only then read the leases: see state.Inventory.
	meanwhile := *inventory
	for _, pool := range before {
		pool.VFs = slices.DeleteFunc(slices.Clone(pool.VFs), func(vf device.VF) bool {
			return slices.ContainsFunc(surplus, func(other device.VF) bool { return other.Address == vf.Address })
		})
		meanwhile.Pools = append(slices.Clip(meanwhile.Pools), pool)
	}
	if err := n.Store.Publish(meanwhile); err != nil {
		return nil, err
	}
	leases, err := n.Store.Leases.All()
	if err != nil {
		return nil, err
	}
	for _, vf := range surplus {
		if _, leased := leases[vf.Address]; leased || n.Host.Function(vf).Held() {
			kept = append(kept, vf)
		} else if err := n.Host.Mediated(vf).Remove(); err != nil {
			inventory.PoolProblems = append(inventory.PoolProblems, err.Error())
		}
	}
	return kept, nil
}

// makeMediated returns what it got, even with an error.
func (n Node) makeMediated(pool config.Pool) (made state.Pool, _ error) {
	made = state.Pool{Name: pool.Name, PF: pool.Parent, Mediated: true}
	// Afresh, since a parent's types share its room.
	types := n.Host.MediatedTypes()
	i := slices.IndexFunc(types, func(t device.MediatedType) bool { return t.Parent == pool.Parent && t.Name == pool.Type })
	if i < 0 {
		return made, noSuchType(pool, types)
	}
	if types[i].API != "vfio-pci" {
		return made, fmt.Errorf("the type %s of %s is no PCI device, but %q", pool.Type, pool.Parent, types[i].API)
	}
	if pf := (device.PF{Address: pool.Parent}); n.Host.IsNIC(pf) {
		if err := n.Host.Raise(pf); err != nil {
			return made, err
		}
	}
	existing, room := n.Host.Instances(types[i]), types[i].Available
	leases, err := n.Store.Leases.All()
	instance := n.Host.Namer(pool.Parent, device.Mediation{Type: pool.Type, MACFile: pool.MACFile, VLANFile: pool.VLANFile})
	for index := range cmp.Or(pool.Instances, config.MaxInstances) {
		vf := instance(index)
		exists := slices.ContainsFunc(existing, func(other device.VF) bool { return other.Index == index })
		if !exists {
			room--
		}
		// One with a lease is the daemon's to make, which may be replacing it just now.
		if _, leased := leases[vf.Address]; !exists && !leased {
			if room < 0 || err != nil {
				continue
			}
			if err = n.Host.Mediated(vf).Create(); err != nil {
				continue
			}
		}
		made.VFs = append(made.VFs, vf)
	}
	if err != nil {
		return made, err
	}
	if len(made.VFs) < max(pool.Instances, 1) {
		asked := "a device"
		if pool.Instances > 0 {
			asked = fmt.Sprintf("instances = %d in %s", pool.Instances, config.Path)
		}
		return made, fmt.Errorf("%s is more than %s offers: it has room for %d of type %s", asked, pool.Parent, len(made.VFs), pool.Type)
	}
	return made, nil
}

func noSuchType(pool config.Pool, types []device.MediatedType) error {
	var parents, offers []string
	for _, t := range types {
		if parents = append(parents, t.Parent); t.Parent == pool.Parent {
			offers = append(offers, fmt.Sprintf("%s (%d available)", t.Name, t.Available))
		}
	}
	if offers != nil {
		return fmt.Errorf("type = %q in %s is none of %s, which offers %s", pool.Type, config.Path, pool.Parent, strings.Join(offers, ", "))
	}
	return fmt.Errorf("parent = %q in %s makes no mediated devices, or its driver is not loaded; the parents of this node: %s",
		pool.Parent, config.Path, cmp.Or(strings.Join(slices.Compact(parents), ", "), "none"))
}
