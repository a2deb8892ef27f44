// Package podnet describes a pod's network interface, on its way from the CNI plugin to the guest.
package podnet

import "net/netip"

// Interface is what the guest must make of one network device.
type Interface struct {
	Name      string         `json:"name"`
	MAC       string         `json:"mac"`
	MTU       int            `json:"mtu,omitempty"`
	Addresses []netip.Prefix `json:"addresses"`
	Routes    []Route        `json:"routes,omitempty"`
}

// Route is a route through an Interface. With no gateway, its destination is on the link.
type Route struct {
	Destination netip.Prefix `json:"destination"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
	MTU         int          `json:"mtu,omitempty"`
	AdvMSS      int          `json:"advmss,omitempty"`
	Priority    int          `json:"priority,omitempty"`
	Table       int          `json:"table,omitempty"`
	Scope       *int         `json:"scope,omitempty"`
}
