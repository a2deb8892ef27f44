package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

// network is what a variant's pods are attached by.
type network string

// veth and ipvlan come from the CNI reference plugins.
const (
	overVF    network = ""
	noNetwork network = "none"
	ipvtap    network = "ipvtap"
	tenant    network = "tenant"
	veth      network = "veth"
	ipvlan    network = "ipvlan"
)

const (
	bridge      = "bench0"
	residentMiB = 64
)

// softwareName is that of the nth software network. A burst joins the first.
func softwareName(n int) string { return fmt.Sprint("bench-", n) }

// findUplink takes the first PF, so that every network reaches the peer as a VF does.
func (b *bench) findUplink(ctx context.Context) error {
	vfs, err := node.Decode[[]struct{ PF string }](ctx, b.Node, "fastiovctl vfs --json", nil)
	if err == nil && len(vfs) > 0 {
		b.uplink, err = b.Run(ctx, "ls /sys/bus/pci/devices/"+node.Quote(vfs[0].PF)+"/net", nil)
	}
	return err
}

// addBridge joins the PF to a bridge. The PF hears its own broadcasts, from which the bridge would learn that the pods are
// outside. So it learns nothing there, and is told of the peer, whose frames it would otherwise flood to every pod.
func (b *bench) addBridge(ctx context.Context) error {
	link, err := b.peerCommand(ctx, "ip", "-brief", "link", "show", "peer").Output()
	var name, state, mac string
	if err == nil {
		_, err = fmt.Sscan(string(link), &name, &state, &mac)
	}
	if err != nil {
		return fmt.Errorf("reading the peer's MAC: %w", err)
	}
	// The daemon may still be removing the devices of the variant before.
	_, err = b.Run(ctx, fmt.Sprintf(`while compgen -G '/sys/class/net/fiov[0-9]*' && [ $SECONDS -lt 300 ]; do sleep 0.5; done
		ip link add %s up type bridge; ip link set %s master %[1]s
		bridge link set dev %[2]s learning off; bridge fdb replace %s dev %[2]s master static`, bridge, node.Quote(b.uplink), mac), nil)
	return err
}

func (b *bench) softwareNetworks(v variant, spare int) (networks []object) {
	if v.network == ipvtap {
		return []object{{"name": softwareName(1), "kind": "ipvtap", "link": b.uplink, "spare": spare}}
	}
	for n := 1; n <= v.tenants; n++ {
		networks, spare = append(networks, object{"name": softwareName(n), "kind": "tenant", "vni": n, "spare": spare}), 0
	}
	return networks
}

// setNetwork keeps the list's IPAM for every variant. Pods then join the nth software network, if the variant has such.
func (b *bench) setNetwork(ctx context.Context, v variant, n int) error {
	keys := map[network]object{
		noNetwork: {"device": "none"},
		ipvtap:    {"software_network": softwareName(n)},
		tenant:    {"software_network": softwareName(n)},
		veth:      {"type": "bridge", "bridge": bridge},
		ipvlan:    {"type": "ipvlan", "master": b.uplink},
	}[v.network]
	if v.rules > 0 {
		// The workload's own rule comes last. No two of the others are neighbours, which could be merged.
		var rules []object
		for i := range v.rules - 1 {
			rules = append(rules, object{"protocol": "tcp", "ports": 1000 + 2*i})
		}
		rules = append(rules, object{"protocol": "icmp"})
		keys["security_group"] = object{"ingress": rules, "egress": rules}
	}
	if v.rebind {
		return b.SetNetwork(ctx, keys, object{"type": "rebind"})
	}
	return b.SetNetwork(ctx, keys)
}

// settleTenants starts one pod in each tenant. It returns whom a burst is to ping: the first tenant's, or else the peer.
func (b *bench) settleTenants(ctx context.Context, v variant) (netip.Addr, error) {
	address := b.peer.String()
	for n := v.tenants; n > 0; n-- {
		if err := b.setNetwork(ctx, v, n); err != nil {
			return netip.Addr{}, err
		}
		samples, err := b.Burst(ctx, burst.Request{Pods: 1, MemoryMiB: residentMiB, Script: "echo ready"})
		if err == nil {
			err = node.Failures(samples)
		}
		if err != nil {
			return netip.Addr{}, err
		}
		address = samples[0].IP
	}
	return netip.ParseAddr(address)
}

// checkNetwork makes sure that containerd had taken up the variant's network, and that warm pods were warm.
func (b *bench) checkNetwork(ctx context.Context, v variant) error {
	pods, err := b.Pods(ctx)
	if err != nil || len(pods) == 0 {
		return err
	}
	for _, pod := range pods {
		if (len(pod.Devices) > 0) != (v.network == overVF) {
			return fmt.Errorf("a pod has %d VFs", len(pod.Devices))
		}
		if pod.Warm != (b.applied.warm > 0) {
			return fmt.Errorf("sandbox %s began in the wrong way, warm or cold", pod.SandboxID)
		}
	}
	switch v.network {
	case ipvtap, tenant:
		return b.checkTaps(ctx, len(pods))
	case veth, ipvlan:
		link, err := b.Run(ctx, `set -- /run/netns/*; ip -details -netns "${1##*/}" link show eth0`, nil)
		if err == nil && !slices.Contains(strings.Fields(link), string(v.network)) {
			err = fmt.Errorf("a pod's link is no %s: %s", v.network, link)
		}
		return err
	}
	return nil
}

func (b *bench) checkTaps(ctx context.Context, pods int) error {
	networks, err := node.Decode[[]struct {
		Name   string
		Leased []struct{}
	}](ctx, b.Node, "fastiovctl networks --json", nil)
	if err != nil {
		return err
	}
	for _, network := range networks {
		want := 1
		if network.Name == softwareName(1) {
			want = pods - len(networks) + 1
		}
		if len(network.Leased) != want {
			return fmt.Errorf("the network %s has %d pods, and should have %d", network.Name, len(network.Leased), want)
		}
	}
	return nil
}
