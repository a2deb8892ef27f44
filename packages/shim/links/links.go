// Package links carries into a guest the links that other CNI plugins have put in its pod's network namespace.
package links

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/podnet"
)

// dummyMTU is that of a dummy link which was given none.
const dummyMTU = 1500

// Link is a veth or the like, and what the guest must make of its twin.
type Link struct {
	podnet.Interface
	link netlink.Link
}

// Found is what other plugins have made.
type Found struct {
	Links []Link
	// Dummies are the links that stand for VFs, by name, as chained plugins have left them. Their routes are those that
	// others have added, as Multus's default-route does.
	Dummies map[string]podnet.Interface
}

// Adjust gives a VF's interface the routes and the MTU that other plugins have given its dummy link.
func (f Found) Adjust(vf podnet.Interface) podnet.Interface {
	dummy := f.Dummies[vf.Name]
	vf.Routes = slices.Concat(dummy.Routes, slices.DeleteFunc(slices.Clone(vf.Routes), f.replaces))
	if dummy.MTU != 0 && dummy.MTU != cmp.Or(vf.MTU, dummyMTU) {
		vf.MTU = dummy.MTU
	}
	return vf
}

// CheckMAC refuses another plugin's MAC, since the PF enforces the one of the lease.
func (f Found) CheckMAC(vf podnet.Interface) error {
	if dummy, exists := f.Dummies[vf.Name]; exists && dummy.MAC != vf.MAC {
		return fmt.Errorf(`a chained CNI plugin has given %s the MAC %s, and its VF has %s: give "mac" to the VF's own plugin`, vf.Name, dummy.MAC, vf.MAC)
	}
	return nil
}

// replaces says whether a route is a default one, in whose place another plugin has put its own.
func (f Found) replaces(route podnet.Route) bool {
	for _, dummy := range f.Dummies {
		if route.Destination.Bits() == 0 && route.Table == 0 && slices.ContainsFunc(dummy.Routes, func(other podnet.Route) bool { return other.Destination == route.Destination }) {
			return true
		}
	}
	return false
}

// Find reads a namespace. Our own plugin's links have the sandbox's id as their alias.
func Find(namespacePath, sandboxID string) (found Found, _ error) {
	namespace, err := os.Open(namespacePath)
	if err != nil {
		return found, err
	}
	defer namespace.Close()
	handle, err := netlink.NewHandleAt(netns.NsHandle(namespace.Fd()), unix.NETLINK_ROUTE)
	if err != nil {
		return found, err
	}
	defer handle.Close()
	all, err := handle.LinkList()
	if err != nil {
		return found, fmt.Errorf("listing the pod's links: %w", err)
	}
	// Each tunnel module puts a link in every namespace, and leaves it down.
	all = slices.DeleteFunc(all, func(link netlink.Link) bool { return link.Attrs().Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp })
	routes, err := listRoutes(handle)
	if err != nil {
		return found, err
	}
	found.Dummies = map[string]podnet.Interface{}
	for _, link := range all {
		attrs := link.Attrs()
		if attrs.Alias == sandboxID {
			found.Dummies[attrs.Name] = podnet.Interface{MAC: attrs.HardwareAddr.String(), MTU: attrs.MTU, Routes: routesOf(routes, link, false)}
			continue
		}
		described, err := describe(handle, link)
		if err != nil {
			return found, fmt.Errorf("the pod's link %s: %w", attrs.Name, err)
		}
		described.Routes = routesOf(routes, link, true)
		found.Links = append(found.Links, Link{described, link})
	}
	return found, nil
}

func describe(handle *netlink.Handle, link netlink.Link) (podnet.Interface, error) {
	attrs := link.Attrs()
	// A plugin may have replaced the route that comes with an address, so all routes are copied, and none is made.
	described := podnet.Interface{Name: attrs.Name, MAC: attrs.HardwareAddr.String(), MTU: attrs.MTU, AllRoutes: true}
	if attrs.EncapType != "ether" {
		return described, fmt.Errorf("it is of the kind %s, and a guest can be given only Ethernet links", link.Type())
	}
	addresses, err := handle.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return described, err
	}
	for _, address := range addresses {
		if prefix := podnet.Prefix(*address.IPNet); !isAutomatic(address.IP) {
			described.Addresses = append(described.Addresses, prefix)
		}
	}
	neighbours, err := handle.NeighList(attrs.Index, netlink.FAMILY_ALL)
	if err != nil {
		return described, err
	}
	for _, neighbour := range neighbours {
		if neighbour.State == netlink.NUD_PERMANENT && neighbour.IP != nil {
			described.Neighbours = append(described.Neighbours, podnet.Neighbour{Address: podnet.Addr(neighbour.IP), MAC: neighbour.HardwareAddr.String()})
		}
	}
	return described, nil
}

// isAutomatic is true of IPv6's link-local addresses, which the guest makes for itself.
func isAutomatic(ip net.IP) bool { return ip.To4() == nil && ip.IsLinkLocalUnicast() }

// listRoutes leaves out those that a guest makes for itself, and refuses one that it can't be given.
func listRoutes(handle *netlink.Handle) ([]netlink.Route, error) {
	routes, err := handle.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return nil, fmt.Errorf("listing the pod's routes: %w", err)
	}
	routes = slices.DeleteFunc(routes, func(route netlink.Route) bool {
		return route.Table == unix.RT_TABLE_LOCAL || route.Dst == nil || isAutomatic(route.Dst.IP) || route.Dst.IP.IsLoopback()
	})
	for _, route := range routes {
		if route.Table != unix.RT_TABLE_MAIN || route.Type != unix.RTN_UNICAST || route.MultiPath != nil || route.Via != nil {
			return nil, fmt.Errorf("the pod's route to %s in table %d is refused; accepted: unicast routes of the main table, with one hop in their own family", route.Dst, route.Table)
		}
	}
	return routes, nil
}

// routesOf puts first the routes that need no gateway, since the others' gateways are reached by them.
func routesOf(listed []netlink.Route, link netlink.Link, withKernels bool) (routes []podnet.Route) {
	for _, route := range listed {
		if route.LinkIndex != link.Attrs().Index || route.Protocol == unix.RTPROT_KERNEL && !withKernels {
			continue
		}
		routes = append(routes, podnet.Route{
			Destination: podnet.Prefix(*route.Dst), Gateway: podnet.Addr(route.Gw), Source: podnet.Addr(route.Src),
			MTU: route.MTU, AdvMSS: route.AdvMSS, Priority: route.Priority, Scope: new(int(route.Scope)),
			OnLink: route.Flags&unix.RTNH_F_ONLINK != 0,
		})
	}
	slices.SortStableFunc(routes, func(a, b podnet.Route) int { return cmp.Compare(a.Gateway.BitLen(), b.Gateway.BitLen()) })
	return routes
}
