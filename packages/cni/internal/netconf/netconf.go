// Package netconf reads the plugin's network configuration, strictly.
package netconf

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/types"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

// Type is the plugin's name in a configuration.
const Type = "fastiov"

// DHCP is the one IPAM plugin that needs a link.
const DHCP = "dhcp"

// Network is a configuration of type fastiov, with the arguments of one call.
type Network struct {
	Name       string
	CNIVersion string
	// NoDevice is set if no pod gets a VF.
	NoDevice bool
	// Software is the network of a tap, or of a fallback.
	Software *nodeapi.Software
	software software
	// DAN gives the VF to upstream Kata.
	DAN bool
	// Pod is NAMESPACE/NAME, if CNI_ARGS has those.
	Pod      string
	Selector nodeapi.Selector
	// Settings has no MAC if none was given.
	Settings nodeapi.Settings
	MTU      int
	// IPAM is the type of the delegated plugin, or "".
	IPAM string
	// Addresses are those of runtimeConfig.ips, if there is no IPAM plugin to take them.
	Addresses []netip.Prefix
	DNS       types.DNS
	LogLevel  slog.Level
	LogFile   string
	// Valid lists the attachments that GC must keep.
	Valid []types.GCAttachment
	// Raw is the whole configuration, for the IPAM plugin.
	Raw map[string]json.RawMessage
}

// The keys that the runtime, libcni or Multus own.
var foreignKeys = []string{"cniVersions", "type", "args", "prevResult", "pciBusID"}

// Parse reads a configuration, and the call's CNI_ARGS. Even with an error, which lists each mistake,
// it returns all that it could read: DEL must work with a configuration that ADD refused.
func Parse(text []byte, cniArgs string) (Network, error) {
	var n Network
	if err := json.Unmarshal(text, &n.Raw); err != nil {
		return n, fmt.Errorf("not a JSON object: %w", err)
	}
	var mistakes, known []string
	for _, k := range n.keys() {
		known = append(known, k.name)
		if value, given := n.Raw[k.name]; given && string(value) != "null" && !k.set(value) {
			mistakes = append(mistakes, k.refusal(value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.Raw)) {
		// A key with a slash belongs to the domain before it, as "cni.dev/attachments" does.
		if !slices.Contains(known, name) && !slices.Contains(foreignKeys, name) && !strings.Contains(name, "/") && len(mistakes) < 10 {
			mistakes = append(mistakes, fmt.Sprintf("unknown key %.64q; %s", name, spelling.Suggest(name, userKeys(known))))
		}
	}
	mistakes = append(mistakes, n.readCall(cniArgs)...)
	if len(mistakes) == 0 {
		mistakes = n.conflicts()
		mistakes = append(mistakes, n.readSoftware()...)
	}
	if len(mistakes) > 0 {
		return n, errors.New(strings.Join(mistakes, "\n"))
	}
	return n, nil
}

func userKeys(known []string) []string {
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool { return strings.Contains(name, "/") })
}

// readCall takes what the runtime says about this pod, which overrides what the network says about all.
func (n *Network) readCall(cniArgs string) (mistakes []string) {
	apply := func(k key, value json.RawMessage) {
		if value != nil && string(value) != "null" && !k.set(value) {
			mistakes = append(mistakes, k.refusal(value))
		}
	}
	args := map[string]string{}
	for pair := range strings.SplitSeq(cniArgs, ";") {
		name, value, _ := strings.Cut(pair, "=")
		args[name] = value
	}
	quoted, _ := json.Marshal(args["MAC"])
	apply(n.macKey("MAC in CNI_ARGS"), quoted)
	if name := args["K8S_POD_NAME"]; name != "" {
		n.Pod = args["K8S_POD_NAMESPACE"] + "/" + name
	}
	// The key's own check has reported a runtimeConfig that is no object.
	var runtime map[string]json.RawMessage
	_ = json.Unmarshal(n.Raw["runtimeConfig"], &runtime)
	apply(n.macKey("runtimeConfig.mac"), runtime["mac"])
	apply(n.deviceIDKey("runtimeConfig.deviceID"), runtime["deviceID"])
	if n.IPAM == "" {
		apply(valueKey("runtimeConfig.ips", `a list of addresses with their prefix lengths, such as ["192.0.2.7/24"]`,
			func(addresses []netip.Prefix) bool {
				n.Addresses = addresses
				return !slices.Contains(addresses, netip.Prefix{})
			}), runtime["ips"])
	}
	return mistakes
}

func (n *Network) conflicts() (mistakes []string) {
	s := n.Settings
	if s.VLAN == 0 && (s.QoS != 0 || s.ServiceTag) {
		name := "vlanQoS"
		if s.QoS == 0 {
			name = "vlanProto"
		}
		mistakes = append(mistakes, name+": it needs a vlan; accepted with it: vlan from 1 to 4094")
	}
	if s.MaxTxRate != 0 && s.MinTxRate > s.MaxTxRate {
		mistakes = append(mistakes, fmt.Sprintf("min_tx_rate: %d is refused; accepted: 0 to max_tx_rate, which is %d", s.MinTxRate, s.MaxTxRate))
	}
	if n.NoDevice && n.Selector.Address != "" {
		mistakes = append(mistakes, `deviceID: it names a VF, but device is "none"; accepted with it: device "vf"`)
	}
	if n.NoDevice && (n.DAN || n.IPAM == DHCP) {
		mistakes = append(mistakes, `device: "none" is refused with dan, and with IPAM by dhcp; accepted with those: "vf"`)
	}
	return mistakes
}
