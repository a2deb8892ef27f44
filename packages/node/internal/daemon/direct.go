package daemon

import (
	"errors"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/state"
)

// This file has what a workload needs that drives a device itself, and what mediated devices need beyond VFs. mu is held in all of it.

// sharesOf sums the huge pages that come with leases' devices, and what those take in a guest.
func sharesOf(leases []*lease) (hugePages, inGuest int64) {
	for _, l := range leases {
		if l.Configured && !l.Releasing {
			hugePages, inGuest = hugePages+l.HugePages, inGuest+config.ShareInGuest(l.HugePages)
		}
	}
	return hugePages, inGuest
}

// endow gives a lease what its pool promises. Any container can ask for a device's files by name, so in a cluster
// they are listed only for the pod that kubelet has given it to.
func (d *Daemon) endow(l *lease, allocated allocations) {
	pool := d.opts.Config.PoolNamed(l.Pool)
	l.HugePages = pool.HugePages
	l.DeviceFiles = pool.DeviceFiles && (d.opts.Allocations == nil || l.Pod != "" && allocated[l.VF.Address] == l.Pod)
}

// listFiles brings what containerd knows of a sandbox's device files up to date.
func (d *Daemon) listFiles(sandboxID string) error {
	leases := d.leasesOf(sandboxID)
	var devices []cdi.Device
	for _, l := range leases {
		if l.Group != "" && !l.Releasing && !l.HasStaleFiles(d.opts.Host) {
			devices = append(devices, cdi.Device{Address: l.VF.Address, Group: l.Group})
		}
	}
	hugePages, _ := sharesOf(leases)
	return d.opts.CDI.Set(sandboxID, devices, hugePages)
}

// withdrawStaleFiles comes before a device is made, as that may get the number of one that has gone.
func (d *Daemon) withdrawStaleFiles() {
	for _, l := range d.leases {
		if l.HasStaleFiles(d.opts.Host) {
			logFailure("withdrawing the files of a device that has gone", d.listFiles(l.SandboxID))
		}
	}
}

func (d *Daemon) recoverFiles() (err error) {
	sandboxes := d.opts.CDI.Sandboxes()
	for _, l := range d.leases {
		if l.DeviceFiles {
			sandboxes = append(sandboxes, l.SandboxID)
		}
	}
	for _, id := range sandboxes {
		err = errors.Join(err, d.listFiles(id))
	}
	return err
}

func (d *Daemon) isOrdinary(m member) bool {
	return !m.IsMediated() && d.opts.Config.PoolNamed(m.pool).IsOrdinary()
}

// keepOrdinary leaves a network that names no pool the ordinary ones, and what kubelet has given its pod.
// On a node that has none of those, even an empty one, it gets any.
func (d *Daemon) keepOrdinary(members []member, in nodeapi.LeaseRequest, allocated allocations) []member {
	hasOrdinary := slices.ContainsFunc(d.opts.Config.Pools, config.Pool.IsOrdinary) ||
		slices.ContainsFunc(d.inventory.Pools, func(pool state.Pool) bool { return d.opts.Config.PoolNamed(pool.Name).IsOrdinary() })
	if !hasOrdinary || in.Selector != (nodeapi.Selector{}) {
		return members
	}
	return slices.DeleteFunc(members, func(m member) bool { return !d.isOrdinary(m) && (in.Pod == "" || allocated[m.Address] != in.Pod) })
}

// hasSpecialPools is false of most nodes. It needs no lock.
func (d *Daemon) hasSpecialPools() bool {
	return slices.ContainsFunc(d.opts.Config.Pools, func(pool config.Pool) bool { return !pool.IsOrdinary() })
}

// fitMediated leaves a MAC that nobody asked for to the guest, and refuses what the parent can't do.
func (d *Daemon) fitMediated(l *lease) error {
	if !l.VF.IsMediated() {
		return nil
	}
	if l.Cold {
		return rpc.Errorf(nodeapi.CodeInvalid, "dan: Kata's file can't name a mediated device, and pool %s has those", l.Pool)
	}
	if l.AnyMAC && l.VF.Mediation.MACFile == "" {
		l.Settings.MAC = ""
	}
	if err := d.opts.Host.Mediated(l.VF).Accepts(l.Settings); err != nil {
		return rpc.Errorf(nodeapi.CodeInvalid, "%v", err)
	}
	return nil
}
