package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Firewall says who may reach the node's own services. By default that is all but its pods.
type Firewall struct {
	Disabled bool `toml:"disabled,omitempty"`
	// AllowFrom has networks. With none, any address is allowed.
	AllowFrom []string `toml:"allow_from,omitempty"`
	// OpenToPods has ports, each as "53/udp" or "9464/tcp".
	OpenToPods []string `toml:"open_to_pods,omitempty"`
}

// Allows reports whether a machine that is no pod of this node can reach it from an address.
func (f Firewall) Allows(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	holds := func(network string) bool { return netip.MustParsePrefix(network).Contains(address) }
	return f.Disabled || len(f.AllowFrom) == 0 || address.IsLoopback() || slices.ContainsFunc(f.AllowFrom, holds)
}

func firewallKeys(f *Firewall) []key {
	return []key{
		switchKey("disabled", &f.Disabled),
		listKey("allow_from", `networks or addresses, such as "192.0.2.0/24" or "2001:db8::1"`, &f.AllowFrom, words, network),
		orNumber(listKey("open_to_pods", `ports from 1 to 65535, such as 9464, "9464/tcp" or "53/udp"`, &f.OpenToPods, words, servicePort)),
	}
}

func network(text string) (string, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprintf("%s/%d", address, address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked().String(), err == nil && !prefix.Addr().Is4In6()
}

func servicePort(text string) (string, bool) {
	digits, protocol, given := strings.Cut(strings.ToLower(text), "/")
	if !given {
		protocol = "tcp"
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return fmt.Sprintf("%d/%s", number, protocol), err == nil && number > 0 && (protocol == "tcp" || protocol == "udp")
}
