package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/state"
	"fastiov/packages/node/internal/taps"
	"fastiov/packages/node/internal/vswitch"
)

// wantsTap is true of a lease on a software network. It has NoDevice too, so that nothing takes it for a VF's.
func (l *lease) wantsTap() bool { return l.NoDevice && l.Software != nil }

// mayFallBack is false if a VF is named, as that is kubelet's choice.
func mayFallBack(in nodeapi.LeaseRequest) bool {
	return in.Software != nil && in.Selector.Address == ""
}

// recoverTaps starts the pool, once the leases have been read. mu is held.
func (d *Daemon) recoverTaps() (err error) {
	var leased []taps.Tap
	for _, l := range d.leases {
		if l.Tap != nil {
			leased = append(leased, *l.Tap)
		}
	}
	networks, links := d.opts.Config.SoftwareNetworks, d.opts.Links
	if links == nil {
		links = taps.Kernel{}
	}
	var joined []taps.Tap
	for _, tap := range leased {
		if !tap.HasLostTenant(networks) {
			joined = append(joined, tap)
		} else if err := links.Destroy(tap.Slot); err != nil {
			return err
		}
	}
	tenants := vswitch.New(networks, joined, d.opts.Config.Timeouts.Call)
	if d.taps, err = taps.NewPool(networks, links, tenants, leased); err != nil {
		return err
	}
	d.background.Go(func() { tenants.Run(d.life) })
	d.background.Go(func() { d.taps.Run(d.life, d.noPodStarts) })
	return nil
}

func (d *Daemon) noPodStarts() bool {
	running, queued := d.starts.Counts()
	return running+queued == 0
}

// ServesSoftware implements nodeapi.ServesSoftware.
func (d *Daemon) ServesSoftware(_ context.Context, network string) error {
	_, err := d.taps.Find(network)
	return err
}

// leaseTap is Lease for a software network. mu is held, and let go of meanwhile.
func (d *Daemon) leaseTap(ctx context.Context, in nodeapi.LeaseRequest) (nodeapi.Device, error) {
	in.NoDevice = true
	l := &lease{name: "tap-" + rand.Text(), Lease: state.Lease{LeaseRequest: in}}
	if err := cmp.Or(d.checkUnique(in), d.checkUniqueOnTaps(in)); err != nil {
		return nodeapi.Device{}, err
	}
	if err := d.add(l); err != nil {
		return nodeapi.Device{}, err
	}
	// A caller that has gone will not use the lease, and may never release it.
	if err := cmp.Or(d.configureTap(ctx, l), ctx.Err()); err != nil {
		slog.Warn("lease failed", "sandbox", in.SandboxID, "error", err)
		return nodeapi.Device{}, errors.Join(err, d.release(ctx, l))
	}
	slog.Info("leased", "sandbox", in.SandboxID, "interface", in.IfName, "network", l.Tap.Network, "tap", l.Tap.Name(), "mac", l.Tap.MAC)
	return l.grant(), nil
}

func (d *Daemon) checkUniqueOnTaps(in nodeapi.LeaseRequest) error {
	for _, l := range d.leases {
		if l.wantsTap() && !l.Releasing && l.Software.Network == in.Software.Network && !in.AnyMAC && l.Settings.MAC == in.Settings.MAC {
			return rpc.Errorf(nodeapi.CodeInvalid, "mac %s is taken by sandbox %s: give each pod its own, or none", in.Settings.MAC, l.SandboxID)
		}
	}
	return nil
}

// configureTap leaves what it got in the lease, even with an error. If the daemon dies before that is stored, the next finds a stray.
func (d *Daemon) configureTap(ctx context.Context, l *lease) error {
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call)
	defer cancel()
	request := l.LeaseRequest
	l.configuring = true
	defer func() {
		l.configuring = false
		d.announce()
	}()
	d.mu.Unlock()
	tap, err := d.taps.Take(ctx, request)
	d.mu.Lock()
	if err != nil {
		return err
	}
	l.Tap, l.Settings.MAC, l.Interface.MAC, l.Interface.MTU = &tap, tap.MAC, tap.MAC, cmp.Or(l.Interface.MTU, tap.MTU)
	// The link that a VF would see means nothing here.
	l.Settings.LinkState = nodeapi.LinkAuto
	d.mu.Unlock()
	err = d.updateFirewall()
	d.mu.Lock()
	if l.Releasing {
		return errors.New("the attachment was deleted while it was being made")
	}
	if err != nil {
		return err
	}
	l.Configured = true
	return d.opts.Store.Leases.Put(l.name, l.Lease)
}

// destroyTap ends a releasing lease's tap, when no VMM has that or is about to open it. It is false if the daemon ends first.
func (d *Daemon) destroyTap(l *lease) bool {
	if !d.outliveVMM(l) {
		return false
	}
	d.mu.Lock()
	tap := l.Tap
	// The record must stop naming the slot before another pod can get that.
	l.Tap = nil
	logFailure("recording a release", d.opts.Store.Leases.Put(l.name, l.Lease))
	d.mu.Unlock()
	if tap != nil {
		d.taps.Destroy(context.WithoutCancel(d.life), *tap)
	}
	return true
}

// tapsOf lists a sandbox's. mu is held.
func (d *Daemon) tapsOf(sandboxID string) (granted []nodeapi.Device) {
	for _, l := range d.leasesOf(sandboxID) {
		if l.Tap != nil && l.Configured && !l.Releasing {
			granted = append(granted, l.grant())
		}
	}
	return granted
}

// fallBack replaces a VF that can't be had. Its error has both causes. mu is held.
func (d *Daemon) fallBack(ctx context.Context, in nodeapi.LeaseRequest, lack error) (nodeapi.Device, error) {
	slog.Info("falling back", "sandbox", in.SandboxID, "cause", lack)
	device, err := d.leaseTap(ctx, in)
	if err != nil {
		err = fmt.Errorf("%s; fallback: %w", lack.Error(), err)
	}
	return device, err
}

// ListSoftware implements nodeapi.ListSoftware.
func (d *Daemon) ListSoftware(context.Context, rpc.Empty) ([]nodeapi.SoftwareNetwork, error) {
	networks := d.taps.List()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.leases {
		if l.Tap == nil {
			continue
		}
		i := slices.IndexFunc(networks, func(n nodeapi.SoftwareNetwork) bool { return n.Name == l.Tap.Network })
		if i < 0 {
			i, networks = len(networks), append(networks, nodeapi.SoftwareNetwork{
				Name: l.Tap.Network, Kind: l.Tap.Kind, Problem: "it still has pods, and node.toml no longer has it",
			})
		}
		networks[i].Leased = append(networks[i].Leased, nodeapi.LeasedTap{Link: l.Tap.Name(), SandboxID: l.SandboxID, MAC: l.Tap.MAC})
	}
	for _, network := range networks {
		slices.SortFunc(network.Leased, func(a, b nodeapi.LeasedTap) int { return cmp.Compare(a.Link, b.Link) })
	}
	return networks, nil
}
