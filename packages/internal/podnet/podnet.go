// Package podnet describes a pod's network interface, on its way from the CNI plugin to the guest.
package podnet

import (
	"crypto/rand"
	"net"
	"net/netip"
)

// Interface is what the guest must make of one network device.
type Interface struct {
	Name      string         `json:"name"`
	MAC       string         `json:"mac"`
	MTU       int            `json:"mtu,omitempty"`
	Addresses []netip.Prefix `json:"addresses"`
	Routes    []Route        `json:"routes,omitempty"`
	// AllRoutes says that no address brings a route of its own.
	AllRoutes  bool        `json:"all_routes,omitempty"`
	Neighbours []Neighbour `json:"neighbours,omitempty"`
	// NoCarrier says that the link is meant to stay down, and is not waited for.
	NoCarrier bool `json:"no_carrier,omitempty"`
}

// Neighbour is an address whose MAC is never asked for.
type Neighbour struct {
	Address netip.Addr `json:"address"`
	MAC     string     `json:"mac"`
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
	Source      netip.Addr   `json:"source,omitzero"`
	// OnLink takes the gateway to be on the link, though no route says so.
	OnLink bool `json:"on_link,omitempty"`
}

// Addr returns an address that is not valid for nil.
func Addr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// Prefix keeps the bits of the host.
func Prefix(network net.IPNet) netip.Prefix {
	ones, _ := network.Mask.Size()
	return netip.PrefixFrom(Addr(network.IP), ones)
}

// IPNet undoes Prefix.
func IPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// RandomMAC returns a unicast, locally administered address.
func RandomMAC() net.HardwareAddr {
	mac := make(net.HardwareAddr, 6)
	_, _ = rand.Read(mac)
	mac[0] = mac[0]&^1 | 2
	return mac
}
