package daemon

import (
	"cmp"
	"context"
	"errors"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// onPF is what the PF should have for a lease's VF just now.
func (l *lease) onPF() nodeapi.Settings {
	settings := l.Settings
	settings.MAC = cmp.Or(l.ParkedMAC, settings.MAC)
	return settings
}

// onlyVF returns the lease of a pod that can move. mu is held.
func (d *Daemon) onlyVF(sandboxID string) (*lease, error) {
	leases := d.leasesOf(sandboxID)
	if len(leases) != 1 || leases[0].NoDevice || leases[0].VF.IsMediated() || !leases[0].Configured || leases[0].Releasing {
		return nil, rpc.Errorf(nodeapi.CodeNotFound, "sandbox %.128s does not have one VF and nothing else", sandboxID)
	}
	return leases[0], nil
}

// FindPort implements nodeapi.FindPort.
func (d *Daemon) FindPort(_ context.Context, sandboxID string) (nodeapi.Port, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l, err := d.onlyVF(sandboxID)
	if err != nil {
		return nodeapi.Port{}, err
	}
	if l.Renewed {
		return nodeapi.Port{}, errors.New("its address is from DHCP, and only this node can renew that")
	}
	return nodeapi.Port{Link: d.opts.Host.Identify(l.VF).PFName, Network: l.Network, Settings: l.Settings}, nil
}

// Park implements nodeapi.Park. It can be repeated after any failure.
func (d *Daemon) Park(_ context.Context, in nodeapi.ParkRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	l, err := d.onlyVF(in.SandboxID)
	if err != nil {
		return err
	}
	if l.configuring {
		return errors.New("the VF's settings are being changed")
	}
	mac := l.Settings.MAC
	if in.Parked {
		// Recorded first, since the guest can send under it, and so the firewall must know it.
		l.ParkedMAC = cmp.Or(l.ParkedMAC, podnet.RandomMAC().String())
		if err := d.opts.Store.Leases.Put(l.name, l.Lease); err != nil {
			return err
		}
		mac = l.ParkedMAC
	}
	l.configuring = true
	d.mu.Unlock()
	if err = d.updateFirewall(); err == nil {
		err = d.opts.Host.Function(l.VF).SetMAC(mac)
	}
	d.mu.Lock()
	l.configuring = false
	d.announce()
	if err != nil || in.Parked {
		return err
	}
	l.ParkedMAC = ""
	return d.opts.Store.Leases.Put(l.name, l.Lease)
}

// checkArrival refuses a pod that brings an address which a pod of this node has. mu is held.
func (d *Daemon) checkArrival(in nodeapi.LeaseRequest) error {
	for _, l := range d.leases {
		for _, own := range l.Interface.Addresses {
			for _, brought := range in.Interface.Addresses {
				if l.Network == in.Network && !l.Releasing && own.Addr() == brought.Addr() {
					return rpc.Errorf(nodeapi.CodeInvalid, "the pod's address %s is taken by sandbox %s: give each node a range of its own", own.Addr(), l.SandboxID)
				}
			}
		}
	}
	return nil
}
