package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"fastiov/packages/internal/nodeapi"
)

// Release implements nodeapi.Release.
func (d *Daemon) Release(ctx context.Context, in nodeapi.Attachment) error {
	d.starts.End(in.SandboxID)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.leasesOf(in.SandboxID) {
		// A DEL names the network as it is configured now, and that may have been renamed since the ADD.
		if l.IfName == in.IfName && !l.Releasing && (l.Network == in.Network || !d.guests[in.SandboxID].running()) {
			return d.release(ctx, l)
		}
	}
	return nil
}

// Collect implements nodeapi.Collect.
func (d *Daemon) Collect(ctx context.Context, in nodeapi.CollectRequest) ([]nodeapi.Attachment, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	released := []nodeapi.Attachment{}
	var errs error
	for _, l := range slices.Collect(maps.Values(d.leases)) {
		if l.Network == in.Network && !l.Releasing && !slices.Contains(in.Valid, l.Attachment) {
			errs = errors.Join(errs, d.release(ctx, l))
			released = append(released, l.Attachment)
		}
	}
	return released, errs
}

// release ends a lease. It returns when the VF is free, or is found to need longer, so that a pod
// that ends in good order leaves nothing behind it. mu is held, and let go of meanwhile.
func (d *Daemon) release(ctx context.Context, l *lease) error {
	if err := d.beginRelease(l); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call)
	defer cancel()
	for d.leases[l.name] == l && l.obstacle == "" {
		if d.awaitChange(ctx) != nil {
			break
		}
	}
	return nil
}

// beginRelease records that a lease is over, and sets its VF on the way back. mu is held.
func (d *Daemon) beginRelease(l *lease) error {
	if l.Releasing {
		return nil
	}
	record := l.Lease
	record.Releasing = true
	if err := d.opts.Store.Leases.Put(l.name, record); err != nil {
		return fmt.Errorf("recording the release: %w", err)
	}
	l.Releasing = true
	if l.DeviceFiles {
		logFailure("withdrawing a device's files", d.listFiles(l.SandboxID))
	}
	d.endWarm(l)
	d.background.Go(func() { d.reclaim(l) })
	return nil
}

// reclaim frees a releasing VF: when its VMM is gone, nothing holds it, and its settings are default.
func (d *Daemon) reclaim(l *lease) {
	if l.wantsTap() && !d.destroyTap(l) {
		return
	}
	if !l.NoDevice && (!d.outliveVMM(l) || !d.scrub(l)) {
		return
	}
	d.mu.Lock()
	logFailure("removing a lease", d.opts.Store.Leases.Remove(l.name))
	delete(d.leases, l.name)
	d.forgetIfGone(l.SandboxID)
	d.announce()
	slog.Info("released", "sandbox", l.SandboxID, "interface", l.IfName, "vf", l.VF.Address)
	d.mu.Unlock()
	if !l.NoDevice || l.wantsTap() {
		logFailure("listing the pods for the firewall", d.updateFirewall())
	}
}

// outliveVMM waits until no VMM has the lease's VF or is about to open it. It is false if the daemon ends first.
func (d *Daemon) outliveVMM(l *lease) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		// A lease that never was configured was never granted to a guest.
		needed := l.Configured && d.guests[l.SandboxID].mayOpenDevices() || d.guests[l.Warm] != nil
		if !needed && !l.configuring {
			return true
		}
		if needed {
			d.obstruct(l, "its VMM has not exited")
		}
		if d.awaitChange(d.life) != nil {
			return false
		}
	}
}

func (d *Daemon) obstruct(l *lease, obstacle string) {
	if l.obstacle != obstacle {
		l.obstacle = obstacle
		d.announce()
	}
}

// scrub waits for the VF to be closed, and resets it or else quarantines it. It polls, because VFIO
// announces no close. It is false if the daemon ends first.
func (d *Daemon) scrub(l *lease) bool {
	vf := d.device(l.VF)
	var failingSince time.Time
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		var obstacle string
		if vf.Held() {
			obstacle = "a process still has /dev/vfio/" + d.opts.Host.Function(l.VF).Group() + " open"
		} else {
			if l.VF.IsMediated() {
				d.mu.Lock()
				d.withdrawStaleFiles()
				d.mu.Unlock()
			}
			err := vf.Reset()
			if err == nil {
				return true
			}
			obstacle = "its settings can't be reset: " + err.Error()
			switch {
			case vf.Check() != nil:
				// Some settings can't be changed without a link, which is no fault of the VF's.
				failingSince = time.Time{}
			case failingSince.IsZero():
				failingSince = time.Now()
			case time.Since(failingSince) > d.opts.Config.Timeouts.Call:
				if d.Quarantine(d.life, nodeapi.QuarantineRequest{Address: l.VF.Address, Reason: obstacle}) == nil {
					return true
				}
			}
		}
		d.mu.Lock()
		d.obstruct(l, obstacle)
		d.mu.Unlock()
		select {
		case <-d.life.Done():
			return false
		case <-time.After(pause):
		}
	}
}
