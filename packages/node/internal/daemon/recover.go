package daemon

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"fastiov/packages/internal/nodeapi"
)

const sweepInterval = time.Minute

// recover rebuilds the books from the store, the live processes and the devices. No call is served
// yet, so nothing waits for mu.
func (d *Daemon) recover() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	leases, leasesErr := d.opts.Store.Leases.All()
	guests, guestsErr := d.opts.Store.Guests.All()
	quarantine, quarantineErr := d.opts.Store.Quarantine.All()
	if err := errors.Join(leasesErr, guestsErr, quarantineErr); err != nil {
		return err
	}
	d.quarantine = quarantine
	d.refresh()
	for name, record := range leases {
		d.leases[name] = &lease{name: name, Lease: record}
	}
	for _, record := range guests {
		// The last daemon died as it gave this warm guest to a pod.
		if record.Warm != record.SandboxID && guests[record.Warm].Warm != "" {
			delete(guests, record.Warm)
			logFailure("removing a guest's record", d.opts.Store.Guests.Remove(record.Warm))
		}
	}
	if err := d.recoverTaps(); err != nil {
		return err
	}
	var adopted []*guest
	for _, record := range guests {
		adopted = append(adopted, d.adopt(record))
	}
	for _, l := range d.leases {
		if l.Releasing {
			d.background.Go(func() { d.reclaim(l) })
		}
	}
	for _, g := range adopted {
		// A shim's exit is left to its watcher, which first ends the guest.
		g.vmmExited = g.Launched && g.VMM.Exited()
		d.settle(g)
	}
	for _, m := range d.members(nodeapi.Selector{}) {
		if d.leases[m.Address] == nil && m.Fault == "" && d.device(m.VF).Held() {
			slog.Warn("a VF with no lease is open in some process", "vf", m.Address)
			d.leases[m.Address] = ownerless(m)
		}
	}
	for _, l := range d.leases {
		if !l.Configured {
			// The call that asked for it has failed, and the PF may have any part of its settings.
			if err := d.beginRelease(l); err != nil {
				return err
			}
		}
	}
	d.sweep()
	return errors.Join(d.recoverFiles(), d.recoverWarm())
}

func (d *Daemon) sweepRegularly() {
	for {
		select {
		case <-d.life.Done():
			return
		case <-time.After(sweepInterval):
		}
		d.mu.Lock()
		d.sweep()
		d.mu.Unlock()
		// Somebody may have removed its table, or put an empty one back.
		logFailure("listing the pods for the firewall", d.updateFirewall())
	}
}

// sweep ends the leases of pods that went with no DEL, since a runtime may never call GC, and removes
// timelines that were written after their sandbox's end. mu is held.
func (d *Daemon) sweep() {
	for _, l := range d.leases {
		if l.Releasing || l.Netns == "" || d.guests[l.SandboxID] != nil {
			continue
		}
		if _, err := os.Lstat(l.Netns); errors.Is(err, fs.ErrNotExist) {
			slog.Warn("a lease has outlived its pod's network namespace", "sandbox", l.SandboxID, "netns", l.Netns)
			logFailure("ending a lease", d.beginRelease(l))
		}
	}
	timelines, err := os.ReadDir(d.opts.Timelines)
	logFailure("listing the timelines", err)
	for _, timeline := range timelines {
		d.forgetIfGone(timeline.Name())
	}
}
