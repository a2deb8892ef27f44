package prepare

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/node/internal/state"
)

// job is what one PF should become, and then what it became. A pool that is to go has 0 vfs.
type job struct {
	pf       device.PF
	vfs      int
	pool     state.Pool
	problems []string
	// waits is set if the PF keeps its VFs for its pods' sake.
	waits bool
}

func (j *job) report(format string, args ...any) {
	j.problems = append(j.problems, fmt.Sprintf("pool %s: ", j.pool.Name)+fmt.Sprintf(format, args...))
}

func (j *job) destroysVFs() bool { return j.pf.NumVFs > 0 && j.pf.NumVFs != j.vfs }

func (n Node) pools(ctx context.Context, inventory *state.Inventory) error {
	if err := cmp.Or(n.Host.CheckIOMMU(), n.Host.CheckInterruptRemapping()); err != nil {
		inventory.Pools, inventory.PoolProblems = nil, []string{"passthrough is refused: " + err.Error()}
		return nil
	}
	// systemd merges a start into one that is under way, so a PF or a parent that appears meanwhile is ours too.
	for {
		pfs, types := n.Host.PFs(), len(n.Host.MediatedTypes())
		var ofVFs, mediated []state.Pool
		for _, pool := range inventory.Pools {
			if pool.Mediated {
				mediated = append(mediated, pool)
			} else {
				ofVFs = append(ofVFs, pool)
			}
		}
		if err := n.poolsOf(ctx, pfs, ofVFs, mediated, inventory); err != nil {
			return err
		}
		if err := n.mediatedPools(mediated, inventory); err != nil {
			return err
		}
		same := func(a, b device.PF) bool { return a.Address == b.Address && a.Interface == b.Interface }
		if slices.EqualFunc(pfs, n.Host.PFs(), same) && types == len(n.Host.MediatedTypes()) {
			n.checkSetAside(inventory)
			return nil
		}
	}
}

// poolsOf leaves the inventory with the pools of VFs alone. The others stay on offer while it works.
func (n Node) poolsOf(ctx context.Context, pfs []device.PF, before, others []state.Pool, inventory *state.Inventory) error {
	jobs, problems := plan(n.Config.Pools, pfs, before)

	// Withdraw, and only then read the leases: see state.Inventory.
	for i, pool := range before {
		if slices.ContainsFunc(jobs, func(j *job) bool { return j.pf.Address == pool.PF && j.destroysVFs() }) {
			before[i].VFs = nil
			inventory.Pools = slices.Concat(before, others)
			if err := n.Store.Publish(*inventory); err != nil {
				return err
			}
		}
	}
	leases, err := n.Store.Leases.All()
	if err != nil {
		return err
	}
	leased := map[string]bool{}
	for _, lease := range leases {
		if !lease.VF.IsMediated() {
			leased[lease.VF.PF] = true
		}
	}

	var all sync.WaitGroup
	for _, j := range jobs {
		all.Go(func() { n.run(ctx, j, leased[j.pf.Address]) })
	}
	all.Wait()

	inventory.Pools, inventory.PoolProblems, inventory.PoolsWait = nil, problems, false
	for _, j := range jobs {
		// A pool that could not be removed stays listed, so that the next run tries again.
		if j.vfs > 0 || len(j.problems) > 0 {
			inventory.Pools = append(inventory.Pools, j.pool)
		}
		inventory.PoolProblems = append(inventory.PoolProblems, j.problems...)
		inventory.PoolsWait = inventory.PoolsWait || j.waits
	}
	return nil
}

// plan matches the pools that are wanted, and those that were made before, with the PFs.
func plan(all []config.Pool, pfs []device.PF, before []state.Pool) (jobs []*job, problems []string) {
	wanted := slices.DeleteFunc(slices.Clone(all), func(pool config.Pool) bool { return pool.Parent != "" })
	if len(pfs) == 0 && (len(wanted) > 0 || len(all) == 0) {
		return nil, []string{device.ErrNoPF.Error()}
	}
	var names []string
	automatic := len(wanted) == 0
	for _, pf := range pfs {
		names = append(names, fmt.Sprintf("%s (%s)", cmp.Or(pf.Interface, "no driver"), pf.Address))
		// A driver seldom does both at once.
		if automatic && !slices.ContainsFunc(all, func(pool config.Pool) bool { return pool.Parent == pf.Address }) {
			wanted = append(wanted, config.Pool{Name: cmp.Or(pf.Interface, pf.Address), PF: pf.Address})
		}
	}
	owners, unmatched := map[string]string{}, false
	for _, pool := range wanted {
		i := slices.IndexFunc(pfs, func(pf device.PF) bool { return pool.PF == pf.Address || pool.PF == pf.Interface })
		if i < 0 {
			problems = append(problems, fmt.Sprintf("pool %s: pf = %q in %s is no SR-IOV PF of this node; accepted: %s",
				pool.Name, pool.PF, config.Path, strings.Join(names, ", ")))
			unmatched = true
			continue
		}
		pf := pfs[i]
		if owner := owners[pf.Address]; owner != "" {
			problems = append(problems, fmt.Sprintf("pool %s: %s already has the pool %s; a PF has one pool", pool.Name, names[i], owner))
			continue
		}
		owners[pf.Address] = pool.Name
		j := &job{pf: pf, vfs: cmp.Or(pool.VFs, min(pf.TotalVFs, config.MaxVFs)), pool: state.Pool{Name: pool.Name, PF: pf.Address}}
		if j.vfs > pf.TotalVFs {
			j.report("vfs = %d in %s is more than %s offers; accepted: 1 to %d", j.vfs, config.Path, names[i], pf.TotalVFs)
			j.vfs = pf.TotalVFs
		}
		jobs = append(jobs, j)
	}
	for _, pool := range before {
		i := slices.IndexFunc(pfs, func(pf device.PF) bool { return pf.Address == pool.PF })
		if i < 0 || owners[pool.PF] != "" {
			continue
		}
		j := &job{pf: pfs[i], pool: state.Pool{Name: pool.Name, PF: pool.PF}}
		// The pf that matches nothing may be this one, mistyped.
		if unmatched && len(pool.VFs) > 0 && !slices.ContainsFunc(jobs, func(other *job) bool { return other.pool.Name == pool.Name }) {
			j.vfs = j.pf.NumVFs
			j.report("it stays on %s until every pf in %s is found", names[i], config.Path)
		}
		jobs = append(jobs, j)
	}
	return jobs, problems
}

func (n Node) run(ctx context.Context, j *job, leased bool) {
	if j.vfs > 0 {
		if err := n.Host.Raise(j.pf); err != nil {
			j.report("%v", err)
			return
		}
	}
	created := false
	if j.destroysVFs() && (leased || n.Host.AnyHeld(j.pf)) {
		j.report("%s keeps its %d VFs, and does not go to %d, while some are in use: run `fastiovctl config apply` when their pods have ended",
			j.pf.Address, j.pf.NumVFs, j.vfs)
		j.waits = true
	} else if j.pf.NumVFs != j.vfs {
		err := n.Host.SetVFs(j.pf, j.vfs)
		if created = err == nil; !created {
			j.report("%v", err)
		}
	}
	if j.vfs == 0 {
		return
	}
	j.pool.VFs = n.Host.BindVFs(j.pf)
	for _, vf := range j.pool.VFs {
		if vf.Fault != "" {
			continue
		}
		if err := n.Host.ResetWhenIdle(vf, n.Config.FastPath.IdleReset); err != nil {
			j.report("fast_path.idle_reset is not applied: %v", err)
			break
		}
	}
	if created {
		if len(j.pool.VFs) < j.vfs {
			j.report("the driver created %d of %d VFs", len(j.pool.VFs), j.vfs)
		}
		n.awaitLink(ctx, j.pf)
	}
}

// awaitLink lets a PF that was just raised or reset negotiate its link, without which the first pods
// would be refused. A port with no cable delays the boot by all of the wait, so that is short.
func (n Node) awaitLink(ctx context.Context, pf device.PF) {
	ctx, cancel := context.WithTimeout(ctx, n.Config.Timeouts.Call/6)
	defer cancel()
	for ctx.Err() == nil && n.Host.CheckLink(pf.Address) != nil {
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}
