package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
)

// lease is a record, and what is being done about it.
type lease struct {
	state.Lease
	// name is the record's: the VF's address, so that no VF can have two, or random if there is no VF.
	name string
	// configuring is set while the call that made the lease talks to the PF.
	configuring bool
	// obstacle is what a release is waiting for.
	obstacle string
}

func (l *lease) grant() nodeapi.Device {
	iface := l.Interface
	iface.NoCarrier = l.Settings.LinkState == nodeapi.LinkDisable
	if l.Tap != nil {
		return nodeapi.Device{Tap: l.Tap.File(), Interface: iface}
	}
	return nodeapi.Device{Address: l.VF.Address, Interface: iface, Rebind: l.Rebind}
}

// leasesOf lists a sandbox's leases, by interface. mu is held.
func (d *Daemon) leasesOf(sandboxID string) []*lease {
	var leases []*lease
	for _, l := range d.leases {
		if l.SandboxID == sandboxID {
			leases = append(leases, l)
		}
	}
	slices.SortFunc(leases, func(a, b *lease) int { return cmp.Compare(a.IfName, b.IfName) })
	return leases
}

// leaseOf finds an attachment's lease, unless that is being released. mu is held.
func (d *Daemon) leaseOf(attachment nodeapi.Attachment) *lease {
	for _, l := range d.leases {
		if l.Attachment == attachment && !l.Releasing {
			return l
		}
	}
	return nil
}

// Lease implements nodeapi.Lease.
func (d *Daemon) Lease(ctx context.Context, in nodeapi.LeaseRequest) (nodeapi.Device, error) {
	if err := checkID(in.SandboxID); err != nil {
		return nodeapi.Device{}, err
	}
	if _, err := os.Stat(in.Netns); err != nil {
		// The caller has mounts of its own, so the path's absence will prove nothing.
		in.Netns = ""
	}
	// A fallback's name is checked now, and not on the day that the VFs run out.
	if in.Software != nil {
		if err := d.ServesSoftware(ctx, in.Software.Network); err != nil {
			return nodeapi.Device{}, err
		}
	}
	allocated, err := d.askKubelet(ctx, in)
	if err != nil {
		return nodeapi.Device{}, err
	}
	d.awaitShim(in.SandboxID)
	d.mu.Lock()
	defer d.mu.Unlock()
	if in.NoDevice && in.Software != nil {
		return d.leaseTap(ctx, in)
	}
	l, err := d.claim(ctx, in, allocated)
	if mayFallBack(in) && rpc.Code(err) == nodeapi.CodeExhausted {
		return d.fallBack(ctx, in, err)
	}
	if err != nil {
		slog.Warn("lease refused", "sandbox", in.SandboxID, "error", err)
		return nodeapi.Device{}, err
	}
	if !in.NoDevice {
		if err = d.configure(l); err == nil {
			// A caller that has gone will not use the lease, and may never release it.
			err = ctx.Err()
		}
		if err != nil {
			slog.Warn("lease failed", "sandbox", in.SandboxID, "error", err)
			return nodeapi.Device{}, errors.Join(err, d.release(ctx, l))
		}
	}
	// A plain container's start has no shim of ours to end its turn.
	if l.DeviceFiles {
		d.starts.End(in.SandboxID)
	}
	slog.Info("leased", "sandbox", in.SandboxID, "interface", in.IfName, "vf", l.VF.Address, "mac", l.Settings.MAC)
	return l.grant(), nil
}

// claim records a lease. If it must, it waits for a VF that is on its way back. mu is held.
func (d *Daemon) claim(ctx context.Context, in nodeapi.LeaseRequest, allocated allocations) (*lease, error) {
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call)
	defer cancel()
	for evicted := (*lease)(nil); ; {
		if err := d.checkUnique(in); err != nil {
			return nil, err
		}
		l := &lease{Lease: state.Lease{LeaseRequest: in}}
		if in.Arriving {
			if err := d.checkArrival(in); err != nil {
				return nil, err
			}
			l.ParkedMAC = podnet.RandomMAC().String()
		}
		if in.NoDevice {
			l.name, l.Configured = "none-"+rand.Text(), true
			return l, d.add(l)
		}
		d.refresh()
		chosen, lack := d.choose(in, allocated)
		// A warm guest's VF is free in a moment, and the fallback would be for life.
		if lack != nil && mayFallBack(in) && (!lack.passes || !d.leases[chosen.Address].isPooled()) {
			return nil, lack.err
		}
		if lack == nil {
			l.name, l.VF, l.Pool = chosen.Address, chosen.VF, chosen.pool
			if allocated[chosen.Address] != "" {
				l.Selector.Address = chosen.Address
			}
			d.endow(l, allocated)
			if err := d.fitMediated(l); err != nil {
				return nil, err
			}
			pooled := d.leases[l.name]
			if pooled == nil {
				return l, d.add(l)
			}
			if d.mayClaim(in) && d.isReady(pooled) {
				return l, d.takeOver(pooled, l)
			}
			// Each wake-up would end one more.
			if evicted == nil || d.leases[evicted.name] != evicted {
				if err := d.beginRelease(pooled); err != nil {
					return nil, err
				}
				evicted = pooled
			}
			lack = &shortage{err: rpc.Errorf(nodeapi.CodeExhausted, "a warm guest has VF %s", chosen.Address), passes: true}
		}
		if !lack.passes {
			return nil, lack.err
		}
		if d.awaitChange(ctx) != nil {
			return nil, fmt.Errorf("%w; none came back within %s", lack.err, d.opts.Config.Timeouts.Call)
		}
	}
}

func (d *Daemon) checkUnique(in nodeapi.LeaseRequest) error {
	for _, l := range d.leases {
		switch {
		case l.Releasing:
		case l.SandboxID == in.SandboxID && l.IfName == in.IfName:
			return rpc.Errorf(nodeapi.CodeExists, "sandbox %s already has %s, on network %q", in.SandboxID, in.IfName, l.Network)
		case in.NoDevice || l.NoDevice || in.Settings.MAC == "":
		case l.Network == in.Network && l.Settings.VLAN == in.Settings.VLAN && l.Settings.MAC == in.Settings.MAC:
			return rpc.Errorf(nodeapi.CodeInvalid, "mac %s is taken by sandbox %s: give each pod its own, or none", in.Settings.MAC, l.SandboxID)
		}
	}
	return nil
}

func (d *Daemon) add(l *lease) error {
	if err := d.opts.Store.Leases.Put(l.name, l.Lease); err != nil {
		return fmt.Errorf("recording the lease: %w", err)
	}
	d.leases[l.name] = l
	return nil
}

// configure gives the firewall and the PF a lease's settings. mu is held, and let go of meanwhile.
func (d *Daemon) configure(l *lease) error {
	// The lease is written, and only then is the inventory read: see state.Inventory.
	d.refresh()
	if _, listed := d.find(l.VF.Address); !listed {
		return rpc.Errorf(nodeapi.CodeExhausted, "pool %s is being rebuilt: try again", l.Pool)
	}
	if l.configuring = true; l.VF.IsMediated() {
		d.withdrawStaleFiles()
	}
	settings := l.onPF()
	d.mu.Unlock()
	err := d.updateFirewall()
	if err == nil && l.Rebind {
		err = d.device(l.VF).Reset()
	}
	if claimed := l.Warm != "" && !l.isPooled(); err == nil && (!claimed || l.Rebind) {
		err = d.device(l.VF).Configure(settings)
	}
	d.mu.Lock()
	l.configuring = false
	if l.Releasing {
		d.announce()
		return errors.New("the attachment was deleted while it was being made")
	}
	if err != nil {
		return err
	}
	if l.Configured = true; l.DeviceFiles {
		l.Group = d.opts.Host.Function(l.VF).Group()
	}
	if err := d.opts.Store.Leases.Put(l.name, l.Lease); err != nil || !l.DeviceFiles {
		return err
	}
	return d.listFiles(l.SandboxID)
}

// Inspect implements nodeapi.Inspect.
func (d *Daemon) Inspect(_ context.Context, in nodeapi.Attachment) (nodeapi.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.leaseOf(in)
	if l == nil || !l.Configured {
		return nodeapi.Device{}, rpc.Errorf(nodeapi.CodeNotFound, "sandbox %.128s has no lease for %.16s", in.SandboxID, in.IfName)
	}
	if tap, grant := l.Tap, l.grant(); tap != nil {
		d.mu.Unlock()
		defer d.mu.Lock()
		return grant, d.taps.Verify(*tap)
	}
	if l.NoDevice {
		return l.grant(), nil
	}
	if reason := d.quarantine[l.VF.Address]; reason != "" {
		return nodeapi.Device{}, fmt.Errorf("VF %s is quarantined: %s", l.VF.Address, reason)
	}
	grant, vf, settings := l.grant(), d.device(l.VF), l.onPF()
	d.mu.Unlock()
	defer d.mu.Lock()
	if err := vf.Check(); err != nil {
		return grant, err
	}
	return grant, vf.Verify(settings)
}
