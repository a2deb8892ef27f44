package services

import (
	"fmt"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

const firewallFile = Folder + "/firewall.nft"

// kubeletPort is for pods such as metrics-server, which call their own node too. kubelet authenticates them.
const kubeletPort = "10250/tcp"

// A pod is known by its MAC, which the NIC enforces, and not by its address, which it can choose.
// One file is one transaction, and its flush leaves the set's members alone.
const firewallSet = `table inet %[1]s {
	set %[2]s { type ether_addr; }
}
flush table inet %[1]s
`

const firewallChains = `table inet %[1]s {
	chain from_pod {
		icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
		# Each ping takes a place among the tracked connections.
		icmp type echo-request limit rate 1000/second burst 1000 packets accept
		icmpv6 type echo-request limit rate 1000/second burst 1000 packets accept
%[3]s		counter reject with icmpx admin-prohibited
	}
	chain input {
		type filter hook input priority filter - 1
		iif lo accept
		ct state established,related accept
		ether saddr @%[2]s goto from_pod
		iifname "cni0" goto from_pod
		meta iifkind "veth" goto from_pod
%[4]s	}
	# The bridge of runc's pods turns forwarding on, which would make the node a way into its management network.
	chain forward {
		type filter hook forward priority filter - 1
		ct state established,related accept
		ct status dnat accept
		ether saddr @%[2]s counter reject with icmpx admin-prohibited
	}
}
`

func firewallFiles(h config.Host) files {
	text := fmt.Sprintf(firewallSet, nodeapi.FirewallTable, nodeapi.FirewallSet)
	if f := h.Firewall; !f.Disabled {
		if h.Kubernetes.On() {
			f.OpenToPods = append([]string{kubeletPort}, f.OpenToPods...)
		}
		text += fmt.Sprintf(firewallChains, nodeapi.FirewallTable, nodeapi.FirewallSet, openPorts(f.OpenToPods), allowOnly(f.AllowFrom))
	}
	return files{firewallFile: text + tenantRules(h.Tunnels)}
}

func openPorts(ports []string) (rules string) {
	for _, port := range ports {
		number, protocol, _ := strings.Cut(port, "/")
		rules += "\t\t" + protocol + " dport " + number + " accept\n"
	}
	return rules
}

func allowOnly(networks []string) (rules string) {
	if len(networks) == 0 {
		return ""
	}
	for _, network := range networks {
		family := "ip"
		if strings.Contains(network, ":") {
			family = "ip6"
		}
		rules += "\t\t" + family + " saddr " + network + " accept\n"
	}
	// The node needs ICMP and its DHCP clients to keep its addresses.
	return rules + "\t\tmeta l4proto { icmp, ipv6-icmp } accept\n\t\tudp dport { 68, 546 } accept\n\t\tcounter drop\n"
}
