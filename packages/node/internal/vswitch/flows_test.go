package vswitch

import (
	"net/netip"
	"slices"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func TestBlocksCoverARangeOfPortsAndNoOtherPort(t *testing.T) {
	for _, r := range [][2]uint16{{80, 80}, {1, 65535}, {1, 65534}, {1000, 1999}, {32768, 65535}, {65535, 65535}} {
		blocks := portBlocks(r[0], r[1])
		for port := range 1 << 16 {
			covered := slices.ContainsFunc(blocks, func(b portBlock) bool { return uint16(port)&b.mask == b.first })
			if covered != (port >= int(r[0]) && port <= int(r[1])) {
				t.Fatalf("%v: port %d is covered: %t", r, port, covered)
			}
		}
	}
}

func TestARuleMatchesBothFamiliesUnlessItNamesANetwork(t *testing.T) {
	for rule, want := range map[nodeapi.Rule][]string{
		{}:                 {"ip", "ipv6"},
		{Protocol: "icmp"}: {"icmp", "icmp6"},
		{Protocol: "tcp", FirstPort: 80, LastPort: 81, Remote: netip.MustParsePrefix("10.1.2.3/8")}: {"tcp,nw_src=10.0.0.0/8,tp_dst=0x50/0xfffe"},
		{Protocol: "udp", Remote: netip.MustParsePrefix("2001:db8::/32")}:                           {"udp6,ipv6_src=2001:db8::/32"},
	} {
		if got := matches(rule, "src"); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, want %q", rule, got, want)
		}
	}
}
