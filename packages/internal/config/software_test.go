package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	onLink = "[[software_network]]\nname = 'soft'\nkind = 'ipvtap'\nlink = 'eno1'\n"
	blue   = "[[software_network]]\nname = 'blue'\nkind = 'Tenant'\nvni = 7\n"
)

func TestSoftwareNetworksAreReadAndWrittenBack(t *testing.T) {
	c, err := Parse("node.toml", []byte(onLink+"spare = 0\n"+blue+"peers = '192.0.2.2, 192.0.2.1'\nmax_tx_rate = 10\nmax_rx_rate = 20\nmax_connections = 30"))
	if err != nil {
		t.Fatal(err)
	}
	want := Default()
	want.Host.Tunnels = Tunnels{On: true, Peers: []string{"192.0.2.1", "192.0.2.2"}}
	want.SoftwareNetworks = []SoftwareNetwork{
		{Name: "soft", Kind: IPVTap, Link: "eno1"},
		{Name: "blue", Kind: Tenant, Spare: 8, MaxTxRate: 10, MaxRxRate: 20, VNI: 7, MTU: 1450, MaxConnections: 30, Peers: []string{"192.0.2.2", "192.0.2.1"}},
	}
	again, err := Parse("node.toml", []byte(c.String()))
	if diff := cmp.Diff(want, c) + cmp.Diff(want, again); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestASoftwareNetworkThatCannotWorkIsRefusedAtItsLine(t *testing.T) {
	other := strings.NewReplacer("'soft'", "'other'", "'blue'", "'other'", "ipvtap", "macvtap").Replace
	for text, want := range map[string]string{
		"[software_network]\nname = 'a'":                   "begin each software_network with the line [[software_network]]",
		"[[software_network]]\nname = 'a'":                 `kind: missing; accepted: "ipvtap"`,
		"[[software_network]]\nname = 'a'\nkind='tenant'":  "vni: missing",
		"[[software_network]]\nname = 'a'\nkind='macvtap'": "link: missing",
		onLink + "vni = 7":                                 `:5: software_network[1].vni: only the kind "tenant"`,
		onLink + "max_connections = 7":                     `max_connections: only the kind "tenant"`,
		onLink + onLink:                                    "is an earlier network too",
		onLink + other(onLink):                             "Linux gives a link only one kind",
		blue + other(blue):                                 `7 is that of "blue" too`,
		blue + "link = 'eno1'":                             "a tenant has none",
		blue + "peers = ['192.0.2.0/24']":                  "the IPv4 addresses of nodes",
		blue + "spare = 2048\n" + onLink:                   "2056 spare devices",
	} {
		if _, err := Parse("node.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}
