package daemon

import (
	"cmp"
	"maps"
	"slices"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
)

// Describe implements nodeapi.Describe.
func (d *Daemon) Describe() nodeapi.Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	node := nodeapi.Node{
		VFs: []nodeapi.VF{}, Pods: []nodeapi.Pod{},
		FastPath: d.opts.Config.FastPath, ConfigDigest: d.opts.Config.Digest(),
		PoolProblems: d.inventory.PoolProblems, MemoryProblems: d.inventory.MemoryProblems,
		PoolsWait: d.inventory.PoolsWait, MemoryWaits: d.inventory.MemoryWaits, FirewallProblem: d.firewallProblem,
	}
	node.Starts.Limit, node.Limits = d.starts.Limit(), d.limits.inForce
	node.Starts.Running, node.Starts.Queued = d.starts.Counts()
	node.Warm, node.Cores = d.describeWarm(), d.describeCores()
	accounts := d.room(nobody)
	for _, account := range accounts {
		node.Memory.TotalBytes += account.total
		node.Memory.FreeBytes += account.free
		node.Memory.KnownZeroBytes += d.opts.Host.KnownZero(account.node)
	}

	members, sandboxes := map[string]member{}, map[string]bool{}
	for _, l := range d.leases {
		if !l.isPooled() {
			sandboxes[l.SandboxID] = true
		}
		// A lease can outlast its pool.
		if !l.NoDevice {
			members[l.VF.Address] = member{l.VF, l.Pool}
		}
	}
	for _, m := range d.members(nodeapi.Selector{}) {
		members[m.Address] = m
	}
	for _, address := range slices.Sorted(maps.Keys(members)) {
		vf := d.describeVF(members[address])
		// Firmware that has one NUMA node to offer names none.
		if vf.NUMANode == device.AnyNode && len(accounts) == 1 {
			vf.NUMANode = accounts[0].node
		}
		node.VFs = append(node.VFs, vf)
	}

	for id, g := range d.guests {
		if !g.isWarm() {
			sandboxes[id] = true
			node.Pods = append(node.Pods, d.describePod(g))
		}
	}
	slices.SortFunc(node.Pods, func(a, b nodeapi.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.SandboxID, b.SandboxID))
	})
	delete(sandboxes, "")
	node.Sandboxes = slices.Sorted(maps.Keys(sandboxes))
	return node
}

func (d *Daemon) describeVF(m member) nodeapi.VF {
	vf := nodeapi.VF{Address: m.Address, Pool: m.pool, PF: m.PF, NUMANode: m.NUMANode, MediatedType: m.Mediation.Type, Special: !d.isOrdinary(m)}
	if vf.State, vf.Reason = d.stateOf(m.VF); vf.Reason == "" {
		if err := d.device(m.VF).Check(); err != nil {
			vf.Reason = err.Error()
		}
	}
	if l := d.leases[m.Address]; l != nil {
		vf.SandboxID, vf.MAC, vf.VLAN = l.SandboxID, l.Settings.MAC, l.Settings.VLAN
		if l.isPooled() {
			vf.SandboxID = ""
		}
	}
	return vf
}

func (d *Daemon) describePod(g *guest) nodeapi.Pod {
	pod := nodeapi.Pod{
		SandboxID: g.SandboxID, Name: g.Name, Namespace: g.Namespace,
		MemoryBytes: g.MemoryBytes, VCPUs: g.VCPUs, NUMANode: g.NUMANode,
		ShimPID: g.Shim.PID, Devices: []string{}, Warm: g.Warm != "", CPUs: g.CPUs,
	}
	if g.running() {
		pod.VMMPID = g.VMM.PID
	}
	for _, l := range d.leasesOf(g.SandboxID) {
		if !l.NoDevice {
			pod.Devices = append(pod.Devices, l.VF.Address)
		}
	}
	return pod
}
