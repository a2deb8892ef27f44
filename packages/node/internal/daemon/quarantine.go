package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
)

func errNoVF(address string) error {
	return rpc.Errorf(nodeapi.CodeNotFound, "%.64q is no VF of this node: `fastiovctl vfs` lists them", address)
}

// Quarantine implements nodeapi.Quarantine. The VF's lease, if it has one, ends in the usual way.
func (d *Daemon) Quarantine(_ context.Context, in nodeapi.QuarantineRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	if _, listed := d.find(in.Address); !listed && d.leases[in.Address] == nil {
		return errNoVF(in.Address)
	}
	reason := fmt.Sprintf("%.500s", cmp.Or(in.Reason, "no reason was given"))
	if err := d.opts.Store.Quarantine.Put(in.Address, reason); err != nil {
		return fmt.Errorf("recording the quarantine: %w", err)
	}
	d.quarantine[in.Address] = reason
	d.announce()
	slog.Error("quarantined", "vf", in.Address, "reason", reason)
	return nil
}

// Reinstate implements nodeapi.Reinstate.
func (d *Daemon) Reinstate(ctx context.Context, in nodeapi.ReinstateRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	m, listed := d.find(in.Address)
	switch {
	case !listed:
		return errNoVF(in.Address)
	case m.Fault != "":
		return rpc.Errorf(nodeapi.CodeInvalid, "VF %s stays quarantined: %s; then run `systemctl restart fastiov-pools`", m.Address, m.Fault)
	case d.quarantine[m.Address] == "":
		return rpc.Errorf(nodeapi.CodeInvalid, "VF %s is not quarantined", m.Address)
	}
	// The VF comes back as any other does, through a release, which resets it.
	var cleaning *lease
	if d.leases[m.Address] == nil {
		cleaning = ownerless(m)
		if err := d.add(cleaning); err != nil {
			return err
		}
	}
	logFailure("removing a quarantine", d.opts.Store.Quarantine.Remove(m.Address))
	delete(d.quarantine, m.Address)
	slog.Info("reinstated", "vf", m.Address)
	if cleaning == nil {
		return nil
	}
	return d.release(ctx, cleaning)
}

// ownerless is a lease for a VF that no sandbox has, and that is not fit to be free.
func ownerless(m member) *lease {
	return &lease{name: m.Address, Lease: state.Lease{VF: m.VF, Pool: m.pool}}
}
