package netconf

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func TestASecurityGroupReachesTheDaemonWithItsEmptyListsAndWithoutItsMissingOnes(t *testing.T) {
	for keys, want := range map[string]nodeapi.SecurityGroup{
		`{}`:             {},
		`{"egress": []}`: {Egress: []nodeapi.Rule{}},
		`{"ingress": [{"protocol": "TCP", "ports": 80}, {"protocol": "udp", "ports": "53 - 54", "cidr": "10.0.0.7"}]}`: {Ingress: []nodeapi.Rule{
			{Protocol: "tcp", FirstPort: 80, LastPort: 80}, {Protocol: "udp", FirstPort: 53, LastPort: 54, Remote: netip.MustParsePrefix("10.0.0.7/32")},
		}},
	} {
		n, err := parse(`"software_network": "blue", "security_group": `+keys, "")
		if err != nil || !n.NoDevice {
			t.Fatalf("%s: %v", keys, err)
		}
		var got nodeapi.Software
		sent, _ := json.Marshal(n.Software)
		if err := json.Unmarshal(sent, &got); err != nil || !reflect.DeepEqual(got, nodeapi.Software{Network: "blue", Group: want}) {
			t.Errorf("%s: got %+v, %v", keys, got, err)
		}
	}
}

func TestWhatATapWouldGoWithoutIsRefused(t *testing.T) {
	const blue = `"software_network": "blue", `
	const rule = blue + `"security_group": {"ingress": [{}, `
	for keys, want := range map[string]string{
		blue + `"vlan": 7`:                             "vlan: only a VF has this key",
		blue + `"max_tx_rate": 7`:                      "rates are set in node.toml",
		blue + `"spoofchk": "off"`:                     "always checks",
		blue + `"fallback": "red"`:                     "fallback: it stands in for a VF",
		blue + `"device": "none"`:                      `"none" is refused`,
		`"fallback": "red", "ipam": {"type": "dhcp"}`:  `"dhcp" is refused`,
		`"fallback": "red", "security_group": {}`:      "it needs a software_network",
		blue + `"security_group": {"ingres": []}`:      `unknown field "ingres"`,
		blue + `"security_group": "web"`:               "accepted: an object such as",
		rule + `null]}`:                                "ingress rule 2: null is refused",
		rule + `{"port": 80}]}`:                        `unknown field "port"`,
		rule + `{"ports": 80}]}`:                       `it needs the protocol`,
		rule + `{"protocol": "tcp,actions=normal"}]}`:  "protocol: ",
		rule + `{"protocol": "tcp", "ports": "9-1"}]}`: "the lower port first",
		rule + `{"protocol": "tcp", "ports": 65536}]}`: "from 1 to 65535",
		rule + `{"protocol": "tcp", "ports": 0}]}`:     "from 1 to 65535",
		rule + `{"cidr": "10.0.0.0/33"}]}`:             "cidr: ",
		rule + strings.Repeat("{}, ", 255) + `{}]}`:    "up to 256",
	} {
		if _, err := parse(keys, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s:\n got %v\nwant %s", keys, err, want)
		}
	}
}
