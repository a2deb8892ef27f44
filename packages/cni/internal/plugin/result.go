package plugin

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
)

// previousResult is what the plugins before this one made or, for CHECK, what the whole chain made.
func (c *call) previousResult() (*current.Result, error) {
	conf := types.PluginConf{CNIVersion: c.network.CNIVersion}
	if raw := c.network.Raw["prevResult"]; raw != nil {
		if err := json.Unmarshal(raw, &conf.RawPrevResult); err != nil {
			return nil, fmt.Errorf("prevResult: %w", err)
		}
	}
	if err := version.ParsePrevResult(&conf); err != nil {
		return nil, err
	}
	if conf.PrevResult == nil {
		return &current.Result{CNIVersion: current.ImplementedSpecVersion}, nil
	}
	return current.NewResultFromResult(conf.PrevResult)
}

// extend adds this plugin's interface, and what IPAM assigned to it, to the chain's result.
func (c *call) extend(result, assigned *current.Result, device nodeapi.Device) {
	index := len(result.Interfaces)
	result.Interfaces = append(result.Interfaces, &current.Interface{
		Name: device.Interface.Name, Mac: device.Interface.MAC, Mtu: device.Interface.MTU,
		Sandbox: c.args.Netns, PciID: device.Address,
	})
	for _, ip := range assigned.IPs {
		ip.Interface = &index
		result.IPs = append(result.IPs, ip)
	}
	result.Routes = append(result.Routes, assigned.Routes...)
	for _, dns := range []types.DNS{assigned.DNS, c.network.DNS} {
		if !dns.IsEmpty() {
			result.DNS = dns
		}
	}
}

// describe copies an IPAM result into the guest's interface. A route with no gateway of its own goes
// through that of the first address of its family that has one.
func describe(iface *podnet.Interface, assigned *current.Result) error {
	iface.Addresses = []netip.Prefix{}
	gateways := map[int]netip.Addr{}
	for _, ip := range assigned.IPs {
		address := podnet.Prefix(ip.Address)
		if !address.IsValid() {
			return fmt.Errorf("ipam: the plugin returned the address %s", &ip.Address)
		}
		iface.Addresses = append(iface.Addresses, address)
		if family := address.Addr().BitLen(); !gateways[family].IsValid() {
			gateways[family] = podnet.Addr(ip.Gateway)
		}
	}
	for _, r := range assigned.Routes {
		route := podnet.Route{
			Destination: podnet.Prefix(r.Dst).Masked(), Gateway: podnet.Addr(r.GW),
			MTU: r.MTU, AdvMSS: r.AdvMSS, Priority: r.Priority, Scope: r.Scope,
		}
		if !route.Destination.IsValid() {
			return fmt.Errorf(`ipam: a route has the destination %s; accepted: "dst" with a prefix, such as "0.0.0.0/0"`, &r.Dst)
		}
		if r.Table != nil {
			route.Table = *r.Table
		}
		if onLink := r.Scope != nil && *r.Scope >= unix.RT_SCOPE_LINK; !route.Gateway.IsValid() && !onLink {
			route.Gateway = gateways[route.Destination.Addr().BitLen()]
		}
		iface.Routes = append(iface.Routes, route)
	}
	return nil
}

// checkResult fails if the runtime remembers another interface than the one that the guest was given.
func checkResult(result *current.Result, iface podnet.Interface) error {
	if len(result.Interfaces) == 0 {
		return nil
	}
	index := slices.IndexFunc(result.Interfaces, func(i *current.Interface) bool { return i.Name == iface.Name && i.Sandbox != "" })
	if index < 0 || result.Interfaces[index].Mac != iface.MAC {
		return fmt.Errorf("prevResult has no interface %s with the lease's MAC, %s", iface.Name, iface.MAC)
	}
	for _, ip := range result.IPs {
		if ip.Interface != nil && *ip.Interface == index && !slices.Contains(iface.Addresses, podnet.Prefix(ip.Address)) {
			return fmt.Errorf("prevResult gives %s the address %s, which its lease lacks", iface.Name, &ip.Address)
		}
	}
	return nil
}
