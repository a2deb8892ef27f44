package nodeapi

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"fastiov/packages/internal/rpc"
)

const (
	// ServesSoftware fails if node.toml has no software network of that name.
	ServesSoftware rpc.Method[string, rpc.Empty] = "ServesSoftware"
	// ListSoftware returns the software networks, and who has their devices.
	ListSoftware rpc.Method[rpc.Empty, []SoftwareNetwork] = "ListSoftware"
)

const (
	// SoftwareLinks begins the name of each link that the daemon makes. The firewall knows them by it.
	SoftwareLinks = "fiov"
	// TunnelPort is VXLAN's.
	TunnelPort = 4789
	// MaxRules bounds each direction of a security group.
	MaxRules = 256
)

// Software asks for a tap: always if the request has NoDevice, and otherwise if no VF is free.
type Software struct {
	// Network is a name in node.toml.
	Network string        `json:"network"`
	Group   SecurityGroup `json:"group,omitzero"`
}

// SecurityGroup lists the connections that may be opened to a pod, and by it. A nil list allows all, and an empty one none.
type SecurityGroup struct {
	Ingress []Rule `json:"ingress,omitzero"`
	Egress  []Rule `json:"egress,omitzero"`
}

// Filters is false of a group that allows everything.
func (g SecurityGroup) Filters() bool { return g.Ingress != nil || g.Egress != nil }

// Check refuses a group that can't be enforced.
func (g SecurityGroup) Check() error {
	if most := max(len(g.Ingress), len(g.Egress)); most > MaxRules {
		return fmt.Errorf("%d rules are refused; accepted: up to %d for each direction", most, MaxRules)
	}
	for _, rule := range slices.Concat(g.Ingress, g.Egress) {
		if err := rule.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Rule allows connections. What it leaves out, it does not restrict.
type Rule struct {
	Protocol  string `json:"protocol,omitempty"`
	FirstPort uint16 `json:"first_port,omitempty"`
	LastPort  uint16 `json:"last_port,omitempty"`
	// Remote holds the other end's address.
	Remote netip.Prefix `json:"remote,omitzero"`
}

// Check refuses a rule that can't be enforced.
func (r Rule) Check() error {
	hasPorts := r.Protocol == "tcp" || r.Protocol == "udp"
	switch {
	case !hasPorts && r.Protocol != "icmp" && r.Protocol != "":
		return fmt.Errorf(`protocol: %.20q is refused; accepted: "tcp", "udp", "icmp"`, r.Protocol)
	case r.FirstPort > r.LastPort:
		return fmt.Errorf("ports: %d-%d is refused; accepted: the lower port first", r.FirstPort, r.LastPort)
	case r.LastPort != 0 && !hasPorts:
		return errors.New(`ports: it needs the protocol "tcp" or "udp"`)
	}
	return nil
}

// SoftwareNetwork is the state of one. Problem says why it can't make a device now.
type SoftwareNetwork struct {
	Name    string      `json:"name"`
	Kind    string      `json:"kind"`
	Spare   int         `json:"spare"`
	Leased  []LeasedTap `json:"leased"`
	Problem string      `json:"problem"`
}

// LeasedTap is a pod's device on a software network.
type LeasedTap struct {
	Link      string `json:"link"`
	SandboxID string `json:"sandbox_id"`
	MAC       string `json:"mac"`
}
