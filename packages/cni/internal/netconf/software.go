package netconf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"fastiov/packages/internal/nodeapi"
)

// software is the keys that concern software networks, as they were written.
type software struct {
	network, fallback string
	group             json.RawMessage
}

func (n *Network) softwareKeys() []key {
	const accepts = "the name of a software network that `fastiovctl networks` lists"
	name := func(to *string) func(string) bool {
		return func(text string) bool {
			*to = strings.TrimSpace(text)
			return len(*to) <= 63
		}
	}
	return []key{
		valueKey("software_network", accepts, name(&n.software.network)),
		valueKey("fallback", accepts, name(&n.software.fallback)),
		// readSoftware says what is wrong with it.
		valueKey("security_group", "", store(&n.software.group)),
	}
}

// readSoftware sets Software, once all keys are read. It refuses what a tap would silently go without.
func (n *Network) readSoftware() (mistakes []string) {
	given, s := n.software, n.Settings
	refuse := func(is bool, key, text string) {
		if is {
			mistakes = append(mistakes, key+": "+text)
		}
	}
	refuse(given.group != nil && given.network == "", "security_group", "it needs a software_network, since nothing filters a VF's traffic")
	if given.network == "" && given.fallback == "" {
		return mistakes
	}
	n.Software = &nodeapi.Software{Network: given.network + given.fallback}
	refuse(given.network != "" && given.fallback != "", "fallback", "it stands in for a VF, and with software_network no pod gets one")
	refuse(n.NoDevice, "device", `"none" is refused with software_network and with fallback`)
	refuse(n.DAN, "dan", "upstream Kata gets only VFs; accepted with it: no software_network and no fallback")
	refuse(n.IPAM == DHCP, "ipam", `"dhcp" is refused on a software network; accepted: another plugin, such as "host-local"`)
	if given.network == "" {
		return mistakes
	}
	const vfOnly = "only a VF has this key; a software network's link and rates are set in node.toml"
	refuse(n.Selector.Pool != "", "pool", vfOnly)
	refuse(n.Selector.Address != "", "deviceID", vfOnly)
	refuse(s.VLAN != 0, "vlan", vfOnly)
	refuse(s.AllowSpoofing, "spoofchk", "a software network always checks")
	refuse(s.Trust, "trust", vfOnly)
	refuse(s.LinkState != nodeapi.LinkAuto, "link_state", vfOnly)
	refuse(s.MinTxRate != 0, "min_tx_rate", vfOnly)
	refuse(s.MaxTxRate != 0, "max_tx_rate", vfOnly)
	n.NoDevice = true
	if given.group != nil {
		var err error
		n.Software.Group, err = parseGroup(given.group)
		refuse(err != nil, "security_group", fmt.Sprint(err))
	}
	return mistakes
}

type writtenRule struct {
	Protocol string `json:"protocol"`
	// Ports is a number, or text.
	Ports json.RawMessage `json:"ports"`
	CIDR  string          `json:"cidr"`
}

func parseGroup(text json.RawMessage) (group nodeapi.SecurityGroup, err error) {
	var written struct {
		Ingress []*writtenRule `json:"ingress"`
		Egress  []*writtenRule `json:"egress"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	// A misspelt key would allow more than was meant.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return group, fmt.Errorf(`%.100s; accepted: an object such as {"ingress": [{"protocol": "tcp", "ports": "80-90", "cidr": "10.0.0.0/8"}], "egress": []}`,
			strings.TrimPrefix(err.Error(), "json: "))
	}
	if group.Ingress, err = parseRules("ingress", written.Ingress); err != nil {
		return group, err
	}
	if group.Egress, err = parseRules("egress", written.Egress); err != nil {
		return group, err
	}
	return group, group.Check()
}

func parseRules(direction string, written []*writtenRule) ([]nodeapi.Rule, error) {
	if written == nil {
		return nil, nil
	}
	rules := []nodeapi.Rule{}
	for i, w := range written {
		if w == nil {
			return nil, fmt.Errorf("%s rule %d: null is refused; accepted: an object", direction, i+1)
		}
		rule, err := w.parse()
		if err != nil {
			return nil, fmt.Errorf("%s rule %d: %w", direction, i+1, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (w writtenRule) parse() (rule nodeapi.Rule, err error) {
	rule.Protocol = strings.ToLower(strings.TrimSpace(w.Protocol))
	if w.Ports != nil {
		first, last, isRange := strings.Cut(strings.Trim(string(w.Ports), `"`), "-")
		if !isRange {
			last = first
		}
		if rule.FirstPort, rule.LastPort = port(first), port(last); rule.FirstPort == 0 || rule.LastPort == 0 {
			return rule, fmt.Errorf(`ports: %#.40q is refused; accepted: a port from 1 to 65535, or a range such as "8000-8999"`, w.Ports)
		}
	}
	if w.CIDR != "" {
		cidr := strings.TrimSpace(w.CIDR)
		if address, err := netip.ParseAddr(cidr); err == nil {
			cidr = fmt.Sprintf("%s/%d", address, address.BitLen())
		}
		if rule.Remote, err = netip.ParsePrefix(cidr); err != nil || rule.Remote.Addr().Is4In6() {
			return rule, fmt.Errorf(`cidr: %.60q is refused; accepted: a network or an address, such as "10.0.0.0/8" or "2001:db8::1"`, w.CIDR)
		}
	}
	return rule, rule.Check()
}

// port returns 0 for what is none.
func port(text string) uint16 {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(number)
}
