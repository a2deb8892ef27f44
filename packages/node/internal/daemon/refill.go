package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/process"
	"fastiov/packages/node/internal/state"
)

const (
	// The queue tells nobody when it is idle, and a forecast fades with no event.
	idleInterval, trimInterval = 200 * time.Millisecond, 2 * time.Second
	// longestWait is short, since a daemon that stops finishes its calls first.
	longestWait = time.Second
)

// pooled lists the leases of the guests that wait or boot. mu is held, as in all helpers below.
func (d *Daemon) pooled() (leases []*lease) {
	for _, l := range d.leases {
		if l.isPooled() && !l.Releasing {
			leases = append(leases, l)
		}
	}
	return leases
}

// lacking counts the guests of each kind that are yet to be made. A count below 0 is a surplus.
func (d *Daemon) lacking() map[kind]int {
	lacking := d.warm.wanted()
	for _, l := range d.pooled() {
		lacking[kindOf(l.LeaseRequest)]--
	}
	return lacking
}

// nextWarm plans the guest that the pool lacks most, from what no pod has or is about to ask for.
func (d *Daemon) nextWarm() (_ *lease, node int, found bool) {
	if running, queued := d.starts.Counts(); running+queued > 0 || len(d.pooled()) >= d.warm.MaxGuests {
		return nil, 0, false
	}
	d.refresh()
	lacking, accounts := d.lacking(), d.ledger(nobody)
	for _, k := range slices.SortedFunc(maps.Keys(lacking), func(a, b kind) int { return cmp.Compare(lacking[b], lacking[a]) }) {
		if lacking[k] <= 0 {
			break
		}
		request := nodeapi.LeaseRequest{Selector: nodeapi.Selector{Pool: k.pool}, Settings: k.settings}
		free := slices.DeleteFunc(d.members(request.Selector), func(m member) bool {
			state, _ := d.stateOf(m.VF)
			return state != nodeapi.Free || !d.isOrdinary(m)
		})
		d.rank(free, "", d.expectedRoom(accounts))
		for _, m := range free {
			if len(accounts) == 0 {
				break
			}
			if home, _ := accountFor(accounts, m.NUMANode); home.free >= d.warm.Memory && d.device(m.VF).Check() == nil {
				return &lease{name: m.Address, Lease: state.Lease{LeaseRequest: request, VF: m.VF, Pool: m.pool}}, home.node, true
			}
		}
	}
	return nil, 0, false
}

// WantsWarm implements nodeapi.WantsWarm.
func (d *Daemon) WantsWarm(ctx context.Context, _ rpc.Empty) (bool, error) {
	for waited := time.Duration(0); waited < longestWait && ctx.Err() == nil; waited += idleInterval {
		d.mu.Lock()
		_, _, wanted := d.nextWarm()
		d.mu.Unlock()
		if wanted {
			return true, nil
		}
		time.Sleep(idleInterval)
	}
	return false, nil
}

// ReserveWarm implements nodeapi.ReserveWarm.
func (d *Daemon) ReserveWarm(_ context.Context, shimPID int) (nodeapi.WarmGrant, error) {
	shim, err := process.Find(shimPID)
	if err != nil {
		return nodeapi.WarmGrant{}, rpc.Errorf(nodeapi.CodeInvalid, "the shim's pid %d: %v", shimPID, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	l, node, wanted := d.nextWarm()
	if !wanted {
		return nodeapi.WarmGrant{}, rpc.Errorf(nodeapi.CodeExhausted, "no warm guest is wanted now")
	}
	id, mac := "warm-"+rand.Text(), podnet.RandomMAC().String()
	l.SandboxID, l.Warm, l.Settings.MAC, l.Interface = id, id, mac, podnet.Interface{Name: "the VF", MAC: mac}
	record := state.Guest{SandboxID: id, Warm: id, MemoryBytes: d.warm.Memory, VCPUs: 1, NUMANode: node, Shim: shim, CgroupParent: nodeapi.WarmParent}
	if err := d.opts.Store.Guests.Put(id, record); err != nil {
		return nodeapi.WarmGrant{}, fmt.Errorf("recording the guest: %w", err)
	}
	// After a failure the shim exits, and its watcher gives all back.
	g := d.adopt(record)
	g.reserved = time.Now()
	if err = d.add(l); err == nil {
		err = d.configure(l)
	}
	if err != nil {
		if !l.Releasing {
			d.warm.problem = err.Error()
		}
		return nodeapi.WarmGrant{}, err
	}
	return nodeapi.WarmGrant{
		Grant: d.grant(g, nodeapi.Tuning{}, []nodeapi.Device{l.grant()}), ID: id,
		MaxMemory: d.warm.MaxMemory, MaxVCPUs: d.warm.MaxVCPUs, SpareLink: d.warm.SpareLink, Socket: d.warmSocket(id),
	}, nil
}

// Warmed implements nodeapi.Warmed.
func (d *Daemon) Warmed(_ context.Context, in nodeapi.WarmedRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.announce()
	if d.warm.problem = in.Problem; in.Problem != "" {
		return nil
	}
	g := d.guests[in.ID]
	if !g.running() || !g.isWarm() || g.reserved.IsZero() {
		return rpc.Errorf(nodeapi.CodeNotFound, "%.128s is no warm guest that is booting", in.ID)
	}
	g.WarmedFor = d.warm.digest
	d.warm.noteBoot(time.Since(g.reserved))
	return d.opts.Store.Guests.Put(g.SandboxID, g.Guest)
}

// DrainWarm implements nodeapi.DrainWarm.
func (d *Daemon) DrainWarm(ctx context.Context, _ rpc.Empty) error {
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	for _, l := range d.pooled() {
		err = errors.Join(err, d.beginRelease(l))
	}
	for err == nil && slices.ContainsFunc(slices.Collect(maps.Values(d.leases)), (*lease).isPooled) {
		err = d.awaitChange(ctx)
	}
	return err
}

func (d *Daemon) trimRegularly() {
	for d.warm.MaxGuests > 0 {
		select {
		case <-d.life.Done():
			return
		case <-time.After(trimInterval):
		}
		d.mu.Lock()
		d.trim()
		d.endAbandoned()
		d.mu.Unlock()
	}
}

// trim ends the guests that are no longer wanted, and those whose driver may have missed a reset of its PF.
func (d *Daemon) trim() {
	running, queued := d.starts.Counts()
	lacking := d.lacking()
	for _, l := range d.pooled() {
		k := kindOf(l.LeaseRequest)
		if surplus := lacking[k] < 0 && running+queued == 0; surplus || d.device(l.VF).Check() != nil {
			lacking[k]++
			slog.Info("a warm guest is ended", "guest", l.Warm, "surplus", surplus)
			logFailure("ending a warm guest", d.beginRelease(l))
		}
	}
}

// endAbandoned is for a pod that took a warm VF and brought no shim of ours, as one of runc's does.
func (d *Daemon) endAbandoned() {
	for _, l := range d.leases {
		switch g := d.guests[l.Warm]; {
		case g == nil || l.isPooled():
		case g.claimed.IsZero():
			g.claimed = time.Now()
		case time.Since(g.claimed) > d.opts.Config.Timeouts.Start:
			d.endWarm(l)
		}
	}
}

func (d *Daemon) describeWarm() nodeapi.WarmPool {
	pool := nodeapi.WarmPool{Hits: d.warm.hits, Misses: d.warm.misses, Problem: d.warm.problem}
	for _, count := range d.warm.wanted() {
		pool.Wanted += count
	}
	for _, l := range d.pooled() {
		if pool.MemoryBytes += d.warm.Memory; d.isReady(l) {
			pool.Ready++
		} else {
			pool.Booting++
		}
	}
	return pool
}
