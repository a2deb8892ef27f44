package daemon

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
)

// A warm guest is in the books as a sandbox of its own, with a lease and a guest's record. A pod claims it in two steps:
// its CNI ADD takes the lease over, and its admission the record. Whatever ends the lease before that ends the guest,
// so none ever goes back to the pool. mu is held in all of this file.

var errYielding = rpc.Errorf(nodeapi.CodeExhausted, "a warm guest has not made room for the pod")

// isPooled is true of a warm guest's lease, until a pod takes it over.
func (l *lease) isPooled() bool { return l != nil && l.Warm != "" && l.Warm == l.SandboxID }

// isWarm is true until a pod is admitted to the guest.
func (g *guest) isWarm() bool { return g.Warm == g.SandboxID }

func (d *Daemon) isReady(l *lease) bool {
	return l.isPooled() && !l.Releasing && d.guests[l.Warm].running() && d.guests[l.Warm].WarmedFor != ""
}

func (d *Daemon) leaseOfWarm(id string) *lease {
	for _, l := range d.leases {
		if l.Warm == id {
			return l
		}
	}
	return nil
}

// mayClaim is false for a sandbox's further VFs, since a guest takes no device later. The node's own probes measure cold starts.
func (d *Daemon) mayClaim(in nodeapi.LeaseRequest) bool {
	return !in.Cold && !strings.HasPrefix(in.Pod, nodeapi.ProbeNamespace+"/") && !slices.ContainsFunc(d.leasesOf(in.SandboxID), func(l *lease) bool { return !l.NoDevice })
}

// preferWarm puts first the guests that need no change, then those that do, and last those that would have to end.
func (d *Daemon) preferWarm(members []member, in nodeapi.LeaseRequest, room map[int]int64) {
	mayClaim, crowded := d.mayClaim(in), d.crowded(members, room)
	cost := func(m member) int {
		switch l := d.leases[m.Address]; {
		case l == nil:
			return 2
		case !mayClaim || !d.isReady(l):
			return 3
		case crowded[m.NUMANode]:
			return 2
		case kindOf(l.LeaseRequest).settings != kindOf(in).settings:
			return 1
		}
		return 0
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(cost(a), cost(b)) })
}

// crowded has the NUMA nodes on which a pod might not fit, though it would beside another of these VFs.
func (d *Daemon) crowded(members []member, room map[int]int64) map[int]bool {
	var most int64
	for _, m := range members {
		most = max(most, room[m.NUMANode])
	}
	crowded := map[int]bool{}
	for node, own := range room {
		crowded[node] = node != device.AnyNode && max(own, 0) < max(most/2, min(most, d.warm.MaxMemory))
	}
	return crowded
}

// takeOver replaces a ready guest's lease by a pod's, and shows the pod's launcher the way to that guest's shim.
func (d *Daemon) takeOver(pooled, l *lease) error {
	if l.Warm = pooled.Warm; l.AnyMAC {
		l.Settings.MAC, l.Interface.MAC = pooled.Settings.MAC, pooled.Settings.MAC
	}
	l.Rebind = l.Settings != pooled.Settings
	if err := d.add(l); err != nil {
		return err
	}
	// Without the link the pod starts cold.
	logFailure("linking a pod to its warm shim", os.Symlink(d.warmSocket(l.Warm), d.warmLink(l.SandboxID)))
	return nil
}

func (d *Daemon) warmSocket(id string) string { return filepath.Join(d.opts.WarmFolder, "shims", id) }

func (d *Daemon) warmLink(sandboxID string) string {
	return filepath.Join(d.opts.WarmFolder, "pods", sandboxID)
}

// fitsWarm says whether a warm guest could become a pod's, whether or not there is one.
func (d *Daemon) fitsWarm(pod state.Guest, in nodeapi.AdmitRequest, settings kata.Settings, leases []*lease) bool {
	w := d.warm.Warm
	return w.MaxGuests > 0 && len(leases) == 1 && leases[0].VF.Address != "" && !leases[0].Releasing &&
		d.isOrdinary(member{leases[0].VF, leases[0].Pool}) && !settings.MustBoot() && !settings.VFIO && !in.Dedicated &&
		in.Namespace != nodeapi.ProbeNamespace && !in.SeveralLinks && (!in.HasLinks || w.SpareLink) &&
		pod.MemoryBytes >= w.Memory && pod.MemoryBytes <= w.MaxMemory && pod.VCPUs <= w.MaxVCPUs
}

// house completes a pod's record, with the warm guest that it has claimed or with room for a new one.
func (d *Daemon) house(pod *state.Guest, leases []*lease, fits, dedicated bool) (err error) {
	for _, l := range leases {
		switch g := d.guests[l.Warm]; {
		case g == nil:
		case g.Shim != pod.Shim:
			d.endWarm(l)
			return errYielding
		case g.Left:
			return errYielding
		case !fits || !g.running() || g.WarmedFor != d.warm.digest:
			return rpc.Errorf(nodeapi.CodeUnfit, "the pod does not fit its warm guest")
		default:
			growth := (pod.MemoryBytes - g.MemoryBytes) &^ (nodeapi.GrowthStep - 1)
			if _, err := d.place(pod.SandboxID, growth, g.NUMANode); err != nil {
				// Ending the guest gives the error the pod's own figures.
				if !errors.Is(err, errYielding) {
					err = rpc.Errorf(nodeapi.CodeUnfit, "its warm guest can't grow: %v", err)
				}
				return err
			}
			pod.MemoryBytes, pod.NUMANode, pod.Warm = g.MemoryBytes+growth, g.NUMANode, g.Warm
			pod.VMM, pod.ContextID, pod.Launched = g.VMM, g.ContextID, true
			return nil
		}
	}
	node := home(leases)
	if dedicated {
		if node, err = d.dedicate(pod, node); err != nil {
			return err
		}
	}
	pod.NUMANode, err = d.place(pod.SandboxID, pod.MemoryBytes, node)
	if err != nil && d.mayComeFree(pod, node) {
		return errYielding
	}
	return err
}

// mayComeFree says whether a pod would fit if the guests ended that others have claimed, and may yet prove unfit for.
func (d *Daemon) mayComeFree(pod *state.Guest, home int) bool {
	accounts, undecided := d.room(pod.SandboxID), int64(0)
	if len(accounts) == 0 {
		return false
	}
	chosen, _ := accountFor(accounts, home)
	for _, l := range d.leases {
		if g := d.guests[l.Warm]; g != nil && g.NUMANode == chosen.node && !l.isPooled() && !l.Releasing {
			undecided += g.MemoryBytes
		}
	}
	return undecided > 0 && chosen.free+undecided >= pod.MemoryBytes
}

// noteAdmission drops the record that a pod's has replaced, and tells the forecast.
func (d *Daemon) noteAdmission(g *guest, leases []*lease, fits bool) {
	if before := d.guests[g.Warm]; before != nil {
		d.strike(before)
		d.announce()
	}
	if !fits {
		return
	}
	if g.Warm != "" {
		d.warm.hits++
	} else {
		d.warm.misses++
	}
	wanted := kindOf(leases[0].LeaseRequest)
	if leases[0].Selector.Address != "" {
		wanted.pool = leases[0].Pool
	}
	d.warm.observe(wanted, d.starts.Lulls())
}

// endWarm kills the shim of a lease's guest, if no pod has been admitted to that. Its watcher does the rest.
func (d *Daemon) endWarm(l *lease) {
	if g := d.guests[l.Warm]; g != nil {
		logFailure("ending a warm guest", g.Shim.Kill())
	}
}

// forgetWarm follows the end of a warm guest's record. A pod that has its lease keeps the VF.
func (d *Daemon) forgetWarm(id string) {
	err := os.RemoveAll(d.warmSocket(id))
	if l := d.leaseOfWarm(id); l.isPooled() {
		err = errors.Join(err, d.beginRelease(l))
	} else if l != nil {
		err = errors.Join(err, os.RemoveAll(d.warmLink(l.SandboxID)))
	}
	logFailure("forgetting a warm guest", err)
}

// yielding lists the guests on a NUMA node whose memory a pod can have.
func (d *Daemon) yielding(node int) (guests []*guest) {
	for _, l := range d.leases {
		if g := d.guests[l.Warm]; g != nil && g.NUMANode == node && (l.isPooled() || l.Releasing) {
			guests = append(guests, g)
		}
	}
	return guests
}

// yield returns errYielding until a node that has room has that much memory free.
func (d *Daemon) yield(asker string, node int, memory int64) error {
	for _, account := range d.ledger(asker) {
		if account.node == node {
			memory -= account.free
		}
	}
	if memory <= 0 {
		return nil
	}
	guests := d.yielding(node)
	for _, g := range guests {
		if d.leaseOfWarm(g.Warm).Releasing {
			memory -= g.MemoryBytes
		}
	}
	for _, g := range guests {
		if l := d.leaseOfWarm(g.Warm); memory > 0 && !l.Releasing {
			slog.Info("a warm guest yields its memory", "guest", g.Warm)
			if err := d.beginRelease(l); err != nil {
				return err
			}
			memory -= g.MemoryBytes
		}
	}
	return errYielding
}

// recoverWarm ends what is half-made or was made for another configuration. The forecast begins from the rest.
func (d *Daemon) recoverWarm() error {
	for _, folder := range []string{d.warmSocket(""), d.warmLink("")} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	var errs error
	for _, g := range d.guests {
		if l := d.leaseOfWarm(g.Warm); g.isWarm() && (l == nil || l.Releasing) {
			errs = errors.Join(errs, g.Shim.Kill())
		}
	}
	for _, l := range d.pooled() {
		if d.isReady(l) && d.guests[l.Warm].WarmedFor == d.warm.digest {
			d.warm.resume(kindOf(l.LeaseRequest))
		} else {
			errs = errors.Join(errs, d.beginRelease(l))
		}
	}
	return errs
}
