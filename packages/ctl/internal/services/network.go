package services

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/spelling"
)

const (
	// networkPrefix sorts before the image's 80-management.network, and leaves room for an operator's own files.
	networkPrefix = "/run/systemd/network/60-node-toml-"
	unusedFile    = networkPrefix + "unused.network"
	bondLink      = "mgmt-bond"
	vlanLink      = "mgmt-vlan"

	anyPort = "Type=ether\nKind=!*\n"
	// Without the filter, Linux answers on any port for the addresses of all.
	noAddress = "LinkLocalAddressing=no\nIPv6AcceptRA=no\nIPv4ReversePathFilter=strict\n"
)

// networkFiles stacks the management network: ports, then a bond, then a VLAN. The top one has the addresses.
func networkFiles(h config.Host) files {
	m := h.Management
	if len(m.Ports) == 0 {
		return nil
	}
	// A port that only carries pods must give them no way to the node. It is still raised, for their link.
	f := files{unusedFile: "[Match]\n" + anyPort + "\n[Link]\nRequiredForOnline=no\n\n[Network]\n" + noAddress}
	// networkd never puts an MTU back, so the usual one is set too.
	link := func(name, match, network string) {
		f[networkPrefix+name+".network"] = fmt.Sprintf("[Match]\n%s\n[Link]\nMTUBytes=%d\n\n[Network]\n%s", match, cmp.Or(m.MTU, 1500), network)
	}
	above := addressing(m)
	if m.VLAN > 0 {
		f[networkPrefix+vlanLink+".netdev"] = fmt.Sprintf("[NetDev]\nName=%s\nKind=vlan\n\n[VLAN]\nId=%d\n", vlanLink, m.VLAN)
		link(vlanLink, "Name="+vlanLink+"\n", above)
		above = noAddress + "VLAN=" + vlanLink + "\n"
	}
	if len(m.Ports) > 1 {
		// The bond takes a port's MAC, which is the one that a DHCP server knows.
		f[networkPrefix+bondLink+".netdev"] = fmt.Sprintf(
			"[NetDev]\nName=%s\nKind=bond\nMACAddress=none\n\n[Bond]\nMode=%s\nMIIMonitorSec=100ms\nTransmitHashPolicy=layer3+4\n", bondLink, m.BondMode)
		link(bondLink, "Name="+bondLink+"\n", above)
		above = "Bond=" + bondLink + "\n"
	}
	for i, port := range m.Ports {
		link(fmt.Sprint("port", i+1), anyPort+match(port)+"\n", above)
	}
	return f
}

func match(port string) string {
	if _, isAddress := spelling.PCIAddress(port); isAddress {
		return "Path=pci-" + port
	}
	if _, err := net.ParseMAC(port); err == nil {
		return "PermanentMACAddress=" + port
	}
	return "Name=" + port
}

// addressing begins in a [Network] section.
func addressing(m config.Management) string {
	// Creating a PF's VFs resets it, and its link takes seconds to come back.
	text := "IgnoreCarrierLoss=30s\n"
	for _, server := range m.DNS {
		text += "DNS=" + server + "\n"
	}
	if len(m.Addresses) == 0 {
		return text + fmt.Sprintf("DHCP=yes\n\n[DHCPv4]\nClientIdentifier=mac\nUseDomains=yes\n%s\n[DHCPv6]\n%[1]s\n[IPv6AcceptRA]\n%[1]s",
			fmt.Sprintf("UseDNS=%t\n", len(m.DNS) == 0))
	}
	text += "IPv6AcceptRA=no\n"
	for _, address := range m.Addresses {
		text += "Address=" + address + "\n"
	}
	for _, gateway := range m.Gateways {
		text += "\n[Route]\nGateway=" + gateway + "\nGatewayOnLink=yes\n"
	}
	return text
}

func sameLinks(a, b config.Management) bool {
	return slices.Equal(a.Ports, b.Ports) && a.BondMode == b.BondMode && a.VLAN == b.VLAN && a.MTU == b.MTU
}

// rewire does what a reload leaves out: networkd neither changes nor removes a link that it has made.
func (s System) rewire(ctx context.Context, networkd service, m config.Management) error {
	for _, name := range []string{vlanLink, bondLink} {
		if err := s.RemoveLink(name); err != nil {
			return fmt.Errorf("removing %s: %w", name, err)
		}
	}
	if err := s.Run(ctx, networkd.reload...); err != nil {
		return err
	}
	names := s.presentPorts(m)
	if len(names) == 0 {
		return nil
	}
	return s.Run(ctx, append([]string{"networkctl", "reconfigure", "--"}, names...)...)
}
