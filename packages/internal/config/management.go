package config

import (
	"net/netip"
	"slices"
	"strings"

	"fastiov/packages/internal/spelling"
)

const acceptedPorts = `interface names, MACs or PCI addresses, such as "eno1" or ["eno1", "eno2"]`

func managementKeys(m *Management) []key {
	return []key{
		listKey("ports", acceptedPorts, &m.Ports, words, port),
		spelledKey("bond_mode", `"active-backup" or "802.3ad"`, &m.BondMode, bondMode),
		countKey("vlan", &m.VLAN, 4094),
		numberKey("mtu", &m.MTU, 1280, 9216),
		listKey("addresses", `the node's addresses with their prefix lengths, such as "192.0.2.10/24"; leave the key out for DHCP`, &m.Addresses, words, hostAddress),
		listKey("gateways", `IP addresses, such as "192.0.2.1"`, &m.Gateways, words, spelling.IP),
		listKey("dns", `IP addresses, such as "192.0.2.53"`, &m.DNS, words, spelling.IP),
	}
}

func port(text string) (string, bool) {
	if address, ok := spelling.PCIAddress(text); ok {
		return address, true
	}
	if mac, ok := spelling.MAC(text); ok {
		return mac.String(), true
	}
	return text, interfaceName.MatchString(text)
}

func bondMode(text string) (string, bool) {
	switch strings.ToLower(text) {
	case "active-backup", "active_backup":
		return "active-backup", true
	case "802.3ad", "lacp":
		return "802.3ad", true
	}
	return "", false
}

func hostAddress(text string) (string, bool) {
	prefix, err := netip.ParsePrefix(text)
	_, unicast := spelling.IP(prefix.Addr().String())
	isNetwork := prefix == prefix.Masked() && prefix.Bits() < prefix.Addr().BitLen()-1
	return prefix.String(), err == nil && unicast && !isNetwork && !prefix.Addr().Is4In6() && prefix.Bits() > 0
}

func (p *parser) checkManagement() {
	m := &p.config.Host.Management
	switch {
	case len(m.Ports) == 0 && (m.BondMode != "" || m.VLAN+m.MTU+len(m.Addresses)+len(m.Gateways)+len(m.DNS) > 0):
		p.refuse("management.ports", "missing; accepted: %s", acceptedPorts)
	case len(m.Ports) == 1 && m.BondMode != "":
		p.refuse("management.bond_mode", "a bond needs two ports or more, and management.ports has one")
	case len(m.Ports) > 1 && m.BondMode == "":
		m.BondMode = "active-backup"
	}
	for _, text := range m.Gateways {
		gateway := netip.MustParseAddr(text)
		if !slices.ContainsFunc(m.Addresses, func(address string) bool { return reaches(netip.MustParsePrefix(address), gateway) }) {
			p.refuse("management.gateways", "%s is on the network of none of management.addresses; with DHCP, leave the key out", text)
		}
	}
}

// reaches allows for hosting providers, who give a lone address and a gateway outside it.
func reaches(address netip.Prefix, gateway netip.Addr) bool {
	sameFamily := address.Addr().Is4() == gateway.Is4()
	return address.Contains(gateway) || sameFamily && (address.IsSingleIP() || gateway.IsLinkLocalUnicast())
}
