package daemon

import (
	"cmp"
	"net"
)

// Firewall keeps pods from the node's services.
type Firewall interface {
	// Replace names all the pods' MACs. One may come twice, from two VLANs.
	Replace(macs []net.HardwareAddr) error
}

// updateFirewall gives it the MACs of all leases, those on their way back too. mu is not held.
func (d *Daemon) updateFirewall() error {
	d.updatingFirewall.Lock()
	defer d.updatingFirewall.Unlock()
	var macs []net.HardwareAddr
	d.mu.Lock()
	for _, l := range d.leases {
		for _, text := range []string{cmp.Or(l.Settings.MAC, l.Interface.MAC), l.ParkedMAC} {
			if mac, err := net.ParseMAC(text); err == nil && (!l.NoDevice || l.Tap != nil) {
				macs = append(macs, mac)
			}
		}
	}
	d.mu.Unlock()
	err := d.opts.Firewall.Replace(macs)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.firewallProblem = ""; err != nil {
		d.firewallProblem = err.Error()
	}
	return err
}
