package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
)

// A dedicated guest's record has one CPU of each of its cores. Their other threads stay idle. mu is held in all of this file.

// freeCores returns the first CPU of each, by NUMA node. A node whose cores are all taken has an empty list.
func (d *Daemon) freeCores() map[int][]int {
	taken, free := map[int]bool{}, map[int][]int{}
	for _, g := range d.guests {
		for _, cpu := range g.CPUs {
			taken[cpu] = true
		}
	}
	for _, core := range d.cores {
		cpus := free[core.NUMANode]
		if !taken[core.CPUs[0]] {
			cpus = append(cpus, core.CPUs[0])
		}
		free[core.NUMANode] = cpus
	}
	return free
}

func (d *Daemon) describeCores() nodeapi.Cores {
	counts := nodeapi.Cores{Total: len(d.cores)}
	for _, cpus := range d.freeCores() {
		counts.Free += len(cpus)
	}
	return counts
}

// dedicate gives a pod its cores, on its VF's NUMA node, and returns that node.
func (d *Daemon) dedicate(pod *state.Guest, node int) (int, error) {
	if len(d.cores) == 0 {
		remedy := "set dedicated.cpus in " + config.Path + ", and reboot"
		if d.opts.Config.Host.Dedicated.CPUs != "" {
			remedy = "`fastiovctl check` says why dedicated.cpus is not in force"
		}
		return 0, rpc.Errorf(nodeapi.CodeExhausted, "this node has no dedicated cores: %s", remedy)
	}
	free, where := d.freeCores(), ", where its VF is,"
	if node == device.AnyNode {
		node, where = slices.MaxFunc(slices.Sorted(maps.Keys(free)), func(a, b int) int { return cmp.Compare(len(free[a]), len(free[b])) }), ""
	}
	if len(free[node]) < pod.VCPUs {
		counts := d.describeCores()
		figures := fmt.Sprintf("the pod needs %d, and NUMA node %d%s has %d free", pod.VCPUs, node, where, len(free[node]))
		return 0, rpc.Errorf(nodeapi.CodeExhausted, "not enough dedicated cores: %s (the whole node has %d free of %d); lower the pod's CPU limit, or add to dedicated.cpus in %s",
			figures, counts.Free, counts.Total, config.Path)
	}
	if !slices.ContainsFunc(d.ledger(nobody), func(a account) bool { return a.node == node && a.hasPages }) {
		return 0, rpc.Errorf(nodeapi.CodeExhausted, "NUMA node %d has the pod's cores, and no huge pages: see `fastiovctl check`", node)
	}
	pod.CPUs = free[node][:pod.VCPUs]
	return node, nil
}
