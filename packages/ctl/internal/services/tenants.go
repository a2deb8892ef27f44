package services

import (
	"fmt"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

const switchFile = "/run/systemd/system/fastiov-switch.service.d/50-node-toml.conf"

// switchFiles names no tenant: the node daemon sets those up, with no restart of the switch.
func switchFiles(h config.Host) files {
	if !h.Tunnels.On {
		return nil
	}
	return switchOn(switchFile, "software_network.kind", config.Tenant)
}

// VXLAN proves nothing of its sender, so it counts only from a peer's address, by the link that leads to that peer, and from no pod.
// What the node forwards may leave with the node's address, which its peers would believe.
const tenantChains = `table inet %[1]s {
	chain tenant_links {
		type filter hook prerouting priority raw
		iifname "%[3]s*" drop
		udp dport %[4]d notrack
	}
	# Each connection of a tenant's would take a place in the node's table.
	chain tunnel_output {
		type filter hook output priority raw
		udp dport %[4]d notrack
	}
	chain tunnel {
		ether saddr @%[2]s counter drop
		iifname "cni0" counter drop
		meta iifkind "veth" counter drop
		fib saddr . iif oif missing counter drop
%[5]s		counter drop
	}
	chain tunnel_input {
		type filter hook input priority filter - 2
		udp dport %[4]d goto tunnel
	}
	chain tunnel_forward {
		type filter hook forward priority filter - 2
		udp dport %[4]d counter drop
	}
}
`

// tenantRules keep tenants apart, and so hold with firewall.disabled too.
func tenantRules(t config.Tunnels) string {
	if !t.On {
		return ""
	}
	var fromPeers string
	if len(t.Peers) > 0 {
		fromPeers = "\t\tip saddr { " + strings.Join(t.Peers, ", ") + " } accept\n"
	}
	return fmt.Sprintf(tenantChains, nodeapi.FirewallTable, nodeapi.FirewallSet, nodeapi.SoftwareLinks, nodeapi.TunnelPort, fromPeers)
}
