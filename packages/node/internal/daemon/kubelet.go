package daemon

import (
	"context"
	"slices"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

// allocations are those of Options.Allocations.
type allocations map[string]string

// askKubelet is for a lease that names no VF. Multus has asked for those that do, which is not proof enough for device files. mu is not held.
func (d *Daemon) askKubelet(ctx context.Context, in nodeapi.LeaseRequest) (allocations, error) {
	if d.opts.Allocations == nil || in.NoDevice || in.Selector.Address != "" && !d.hasSpecialPools() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call/2)
	defer cancel()
	allocated, err := d.opts.Allocations(ctx)
	if err != nil {
		return nil, rpc.Errorf(nodeapi.CodeExhausted, "kubelet does not say which VFs it has given out: %v", err)
	}
	return allocated, nil
}

// narrow leaves the VFs that kubelet has given to the pod and that its sandbox lacks or, with none of those, the VFs
// that it has given to nobody. mu is held.
func (d *Daemon) narrow(members []member, in nodeapi.LeaseRequest, allocated allocations) []member {
	var own, spare []member
	for _, m := range members {
		switch owner, l := allocated[m.Address], d.leases[m.Address]; {
		case owner == "":
			spare = append(spare, m)
		case owner == in.Pod && (l == nil || l.SandboxID != in.SandboxID):
			own = append(own, m)
		}
	}
	if own == nil {
		return spare
	}
	// Multus hands a pod's VFs out from the first, and may yet do so for its other networks.
	slices.Reverse(own)
	return own
}

// Offer is a VF as kubelet is to see it.
type Offer struct {
	device.VF
	Pool string
	// Usable is false of one that is broken, or that a pod has without kubelet's knowledge.
	Usable bool
	// A Free one can be leased, and may be Warm.
	Free, Warm bool
	// DeviceFiles is that of its pool.
	DeviceFiles bool
}

// Offers lists the pools' VFs.
func (d *Daemon) Offers() (offers []Offer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	members := d.members(nodeapi.Selector{})
	crowded := d.crowded(members, d.expectedRoom(d.room(nobody)))
	for _, m := range members {
		state, _ := d.stateOf(m.VF)
		l := d.leases[m.Address]
		unknownToKubelet := l != nil && l.Selector.Address == "" && !l.isPooled()
		usable := state != nodeapi.Quarantined && !unknownToKubelet && d.device(m.VF).Check() == nil
		offers = append(offers, Offer{m.VF, m.pool, usable, state.Leasable(), d.isReady(l) && !crowded[m.NUMANode], d.opts.Config.PoolNamed(m.pool).DeviceFiles})
	}
	return offers
}
