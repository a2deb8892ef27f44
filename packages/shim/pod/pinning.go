package pod

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"fastiov/packages/internal/cpulist"
	"fastiov/packages/internal/vmm"
)

// pinning has the CPUs of the host that each container has been given.
type pinning struct {
	lock    sync.Mutex
	threads []int
	cpus    map[string][]int
}

func (p *Pod) findVCPUs(ctx context.Context) (err error) {
	if p.grant.PinVCPUs {
		p.pinning.cpus = map[string][]int{}
		p.pinning.threads, err = p.machine.VCPUThreads(ctx)
	}
	return err
}

// Pin records a container's list of CPUs, which is empty once it has gone. As in Kata, each vCPU gets
// a CPU of its own while the lists hold as many CPUs as there are vCPUs. Otherwise the vCPUs share them.
func (p *Pod) Pin(container, list string) {
	if !p.grant.PinVCPUs || p.isDedicated() {
		return
	}
	p.pinning.lock.Lock()
	defer p.pinning.lock.Unlock()
	if p.pinning.cpus[container] = cpulist.Parse(list); list == "" {
		delete(p.pinning.cpus, container)
	}
	all := slices.Concat(slices.Collect(maps.Values(p.pinning.cpus))...)
	slices.Sort(all)
	// The threads of a QEMU that has ended may be another process's by now.
	if all = slices.Compact(all); len(all) == 0 || p.Cause() != nil {
		return
	}
	for i, thread := range p.pinning.threads {
		own := all
		if len(all) == len(p.pinning.threads) {
			own = all[i : i+1]
		}
		if err := vmm.Confine(thread, own); err != nil {
			slog.Warn("a vCPU was not pinned", "sandbox", p.ID, "cpus", own, "error", err)
		}
	}
}
