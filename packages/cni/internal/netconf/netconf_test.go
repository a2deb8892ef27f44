package netconf

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

func parse(keys, cniArgs string) (Network, error) {
	return Parse([]byte(`{"cniVersion": "1.0.0", "name": "net", "type": "fastiov", `+keys+`}`), cniArgs)
}

func TestSriovCNIsKeysAreAllRead(t *testing.T) {
	n, err := parse(`"pool": "front", "deviceID": "01:10.0", "pciBusID": "01:10.0", "mac": "02-AB-00-00-00-01", "vlan": 100, "vlanQoS": 3,
		"vlanProto": "802.1AD", "spoofchk": "off", "trust": true, "link_state": "enable", "min_tx_rate": 10, "max_tx_rate": 20,
		"mtu": 9000, "logLevel": "debug", "logFile": "/var/log/x", "ipam": {"type": "static"}, "example.com/note": 1`, "")
	want := nodeapi.Settings{
		MAC: "02:ab:00:00:00:01", VLAN: 100, QoS: 3, ServiceTag: true, AllowSpoofing: true, Trust: true,
		LinkState: nodeapi.LinkEnable, MinTxRate: 10, MaxTxRate: 20,
	}
	if diff := cmp.Diff(want, n.Settings); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	if n.Selector != (nodeapi.Selector{Pool: "front", Address: "0000:01:10.0"}) || n.MTU != 9000 || n.IPAM != "static" {
		t.Errorf("got %+v", n)
	}
}

func TestThePodsMACOverridesTheNetworks(t *testing.T) {
	const network, args = `"mac": "02:00:00:00:00:01"`, "IgnoreUnknown=1;MAC=02:00:00:00:00:02"
	if n, _ := parse(network, args); n.Settings.MAC != "02:00:00:00:00:02" {
		t.Errorf("with CNI_ARGS: %s", n.Settings.MAC)
	}
	if n, _ := parse(network+`, "runtimeConfig": {"mac": "02:00:00:00:00:03"}`, args); n.Settings.MAC != "02:00:00:00:00:03" {
		t.Errorf("with runtimeConfig: %s", n.Settings.MAC)
	}
}

func TestAMistakeIsRefusedWithItsKeyAndWhatIsAccepted(t *testing.T) {
	for keys, want := range map[string]string{
		`"vlan": 4095`:                            "vlan: 4095 is refused; accepted: a whole number from 0 to 4094",
		`"vlan": "100"`:                           "without quotes",
		`"VLAN": 100`:                             `unknown key "VLAN"; did you mean "vlan"?`,
		`"vlanQoS": 3`:                            "vlanQoS: it needs a vlan",
		`"device": "tap"`:                         `device: "tap" is refused; accepted: "none", "vf"`,
		`"trust": ["on"]`:                         `trust: ["on"] is refused`,
		`"mac": "ff:ff:ff:ff:ff:ff"`:              "accepted: a unicast MAC address",
		`"deviceID": "eth0"`:                      "accepted: a VF's PCI address",
		`"device": "none", "deviceID": "01:10.0"`: `but device is "none"`,
		`"min_tx_rate": 2, "max_tx_rate": 1`:      "accepted: 0 to max_tx_rate",
		`"mtu": 10`:                               "from 68 to 65535",
		`"ipam": {"type": "../../bin/sh"}`:        "names an IPAM plugin",
		`"ipam": {"type": "fastiov"}`:             "names an IPAM plugin",
		`"ipam": {"subnet": "10.0.0.0/8"}`:        "names an IPAM plugin",
		`"capabilities": {"portMappings": true}`:  "without portMappings",
		`"runtimeConfig": {"ips": ["10.0.0.1"]}`:  "runtimeConfig.ips",
		`"logFile": "cni.log"`:                    "an absolute path",
	} {
		if _, err := parse(keys, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", keys, err, want)
		}
	}
}

func FuzzAnAcceptedNetworkHasOnlyValuesThatAPFAndAPathCanTake(f *testing.F) {
	for _, keys := range []string{`"vlan": 4094, "vlanQoS": 7`, `"vlan": 4095`, `"mtu": 9000, "deviceID": "01:10.0"`, `"ipam": {"type": "static"}`,
		`"ipam": {"type": "../sh"}`, `"runtimeConfig": {"ips": ["192.0.2.7/24"], "mac": null}`, `"min_tx_rate": -1`} {
		f.Add(keys, "MAC=02-00-00-00-00-01")
	}
	f.Fuzz(func(t *testing.T, keys, cniArgs string) {
		n, err := parse(keys, cniArgs)
		if err != nil {
			return
		}
		s := n.Settings
		mac, _ := spelling.MAC(s.MAC)
		address, _ := spelling.PCIAddress(n.Selector.Address)
		if min(s.VLAN, s.QoS, s.MinTxRate, s.MaxTxRate, n.MTU) < 0 || s.VLAN > 4094 || s.QoS > 7 || n.MTU > 65535 ||
			mac.String() != s.MAC || address != n.Selector.Address || strings.Contains(n.IPAM, "/") || n.IPAM == Type {
			t.Errorf("got %+v", n)
		}
	})
}
