package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// The kinds of software network.
const (
	IPVTap  = "ipvtap"
	MACVTap = "macvtap"
	Tenant  = "tenant"
)

const (
	softwareTable = "software_network"
	maxNetworks   = 256
	// MaxTaps bounds the node's devices on software networks, spare and leased together.
	MaxTaps = 4096
	// maxSpare is for all networks together, and leaves room for the pods.
	maxSpare     = MaxTaps / 2
	defaultSpare = 8
	// tenantMTU leaves VXLAN its 50 bytes on an ordinary link.
	tenantMTU = 1450
	// defaultConnections is a 16th of the kernel's table on a node of 4 GiB or more.
	defaultConnections = 16384
)

// SoftwareNetwork gives pods taps in place of VFs.
type SoftwareNetwork struct {
	Name, Kind string
	// Link is the interface below an ipvtap or macvtap network.
	Link string
	// Spare is how many devices are kept ready.
	Spare int
	// The rates are each pod's, in Mbit/s, and 0 is no bound.
	MaxTxRate, MaxRxRate int
	// VNI, MTU and Peers are a tenant's. Peers has the other nodes' IPv4 addresses.
	VNI, MTU int
	Peers    []string
	// MaxConnections bounds the tracked connections of each pod of a tenant.
	MaxConnections int
}

// Tunnels is what the system's services need to know of the tenant networks.
type Tunnels struct {
	On    bool
	Peers []string
}

func softwareKeys(n *SoftwareNetwork) []key {
	const maxRate = 100_000
	return []key{
		textKey("name", acceptedName, func(text string) bool {
			n.Name = text
			return poolName.MatchString(text)
		}),
		textKey("kind", acceptedKinds, func(text string) bool {
			n.Kind = strings.ToLower(text)
			return n.Kind == IPVTap || n.Kind == MACVTap || n.Kind == Tenant
		}),
		textKey("link", acceptedLink, func(text string) bool {
			n.Link = text
			return interfaceName.MatchString(text)
		}),
		numberKey("spare", &n.Spare, 0, maxSpare),
		numberKey("max_tx_rate", &n.MaxTxRate, 0, maxRate),
		numberKey("max_rx_rate", &n.MaxRxRate, 0, maxRate),
		countKey("vni", &n.VNI, 1<<24-1),
		numberKey("mtu", &n.MTU, 1280, 9000),
		countKey("max_connections", &n.MaxConnections, 1<<24),
		listKey("peers", `the IPv4 addresses of nodes, such as "192.0.2.11"`, &n.Peers, words, func(text string) (string, bool) {
			address, err := netip.ParseAddr(text)
			return address.String(), err == nil && address.Is4() && address.IsGlobalUnicast()
		}),
	}
}

const (
	acceptedKinds = `"ipvtap", "macvtap" or "tenant"`
	acceptedLink  = `an interface's name, such as "enp1s0f0"`
)

func (p *parser) readSoftwareNetworks(t table, list []any) {
	if len(list) > maxNetworks {
		p.refuse(t.name, "%d networks are refused; accepted: up to %d", len(list), maxNetworks)
		return
	}
	spare, tunnels := 0, &p.config.Host.Tunnels
	for i, value := range list {
		path := element(t.name, i+1)
		p.software = SoftwareNetwork{Spare: defaultSpare}
		if !p.readTable(path, t, value) {
			continue
		}
		n := p.software
		if f := cmp.Or(n.lack(), n.clash(p.config.SoftwareNetworks)); f.key != "" {
			p.refuse(path+"."+f.key, "%s", f.text)
			continue
		}
		if spare += n.Spare; spare > maxSpare {
			p.refuse(path+".spare", "that makes %d spare devices on the node; accepted: up to %d", spare, maxSpare)
			return
		}
		if n.Kind == Tenant {
			n.MTU, n.MaxConnections = cmp.Or(n.MTU, tenantMTU), cmp.Or(n.MaxConnections, defaultConnections)
			tunnels.On, tunnels.Peers = true, slices.Compact(slices.Sorted(slices.Values(slices.Concat(tunnels.Peers, n.Peers))))
		}
		p.config.SoftwareNetworks = append(p.config.SoftwareNetworks, n)
	}
}

// fault is a key, and what is wrong with it.
type fault struct{ key, text string }

// lack finds a key that the network's kind needs, or has no use for.
func (n SoftwareNetwork) lack() fault {
	const onlyTenants = `only the kind "tenant" has this key`
	switch {
	case n.Name == "":
		return fault{"name", "missing; accepted: " + acceptedName}
	case n.Kind == "":
		return fault{"kind", "missing; accepted: " + acceptedKinds}
	case n.Kind == Tenant && n.VNI == 0:
		return fault{"vni", "missing; accepted: a number from 1 to 16777215 that is this tenant's on every node"}
	case n.Kind == Tenant && n.Link != "":
		return fault{"link", "a tenant has none: its tunnels follow the node's routes to its peers"}
	case n.Kind == Tenant:
	case n.Link == "":
		return fault{"link", "missing; accepted: " + acceptedLink}
	case n.VNI != 0:
		return fault{"vni", onlyTenants}
	case n.MTU != 0:
		return fault{"mtu", onlyTenants}
	case n.MaxConnections != 0:
		return fault{"max_connections", onlyTenants}
	case n.Peers != nil:
		return fault{"peers", onlyTenants}
	}
	return fault{}
}

func (n SoftwareNetwork) clash(earlier []SoftwareNetwork) fault {
	for _, other := range earlier {
		switch {
		case other.Name == n.Name:
			return fault{"name", fmt.Sprintf("%q is an earlier network too; give each its own name", n.Name)}
		case n.Kind == Tenant && other.VNI == n.VNI:
			return fault{"vni", fmt.Sprintf("%d is that of %q too; give each tenant its own", n.VNI, other.Name)}
		case n.Kind != Tenant && other.Link == n.Link && other.Kind != n.Kind:
			return fault{"kind", fmt.Sprintf("%s has the %s network %q, and Linux gives a link only one kind", n.Link, other.Kind, other.Name)}
		}
	}
	return fault{}
}

// String writes the network's section of node.toml.
func (n SoftwareNetwork) String() string {
	text := fmt.Sprintf("[[%s]]\nname = %q\nkind = %q\nspare = %d\nmax_tx_rate = %d\nmax_rx_rate = %d\n",
		softwareTable, n.Name, n.Kind, n.Spare, n.MaxTxRate, n.MaxRxRate)
	if n.Kind != Tenant {
		return text + fmt.Sprintf("link = %q\n", n.Link)
	}
	text += fmt.Sprintf("vni = %d\nmtu = %d\nmax_connections = %d\n", n.VNI, n.MTU, n.MaxConnections)
	if len(n.Peers) > 0 {
		text += `peers = ["` + strings.Join(n.Peers, `", "`) + "\"]\n"
	}
	return text
}
