// Package network brings a pod's devices up in the guest: drivers, names, addresses and routes.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/agent/boot"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/podnet"
)

// kernel is one netlink socket for all requests, where the package's own functions would open one for each.
type kernel struct{ *netlink.Handle }

// Configure returns once each interface has a carrier, and its peers have been told of its addresses.
func Configure(ctx context.Context, network agentapi.Network) error {
	changes, err := watchLinks()
	if err != nil {
		return err
	}
	defer changes.Close()
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	k := kernel{handle}

	// A port has the carrier. It is the link itself, unless that is a bond.
	links, ports := make([]netlink.Link, len(network.Devices)), make([]netlink.Link, len(network.Devices))
	for i, device := range network.Devices {
		if ports[i], err = k.awaitLink(ctx, changes, device); err != nil {
			return err
		}
		if links[i] = ports[i]; device.Standby != "" {
			if links[i], err = k.makeBond(ports[i], device); err != nil {
				return fmt.Errorf("bonding %s: %w", device.Interface.Name, err)
			}
		}
	}
	if err := k.rename(links, network.Devices); err != nil {
		return err
	}
	if err := boot.SetSysctls(network.Sysctls); err != nil {
		return err
	}
	for i, device := range network.Devices {
		if err := k.raise(links[i], device.Interface); err != nil {
			return fmt.Errorf("%s: %w", device.Interface.Name, err)
		}
	}
	for i, device := range network.Devices {
		if device.Interface.NoCarrier {
			continue
		}
		err := k.awaitCarrier(ctx, changes, ports[i])
		if err == nil {
			err = announce(links[i].Attrs().Index, device.Interface)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", device.Interface.Name, err)
		}
	}
	return nil
}

// awaitLink is for the drivers that make their interface a while after their probe.
func (k kernel) awaitLink(ctx context.Context, changes linkChanges, device agentapi.Device) (link netlink.Link, _ error) {
	err := changes.until(ctx, func() (found bool, err error) {
		link, err = k.linkOf(device.Address)
		return link != nil, err
	})
	if err != nil {
		return nil, fmt.Errorf("waiting for the driver to make %s: %w", device.Interface.Name, err)
	}
	return link, nil
}

func (k kernel) awaitCarrier(ctx context.Context, changes linkChanges, link netlink.Link) error {
	return changes.until(ctx, func() (bool, error) {
		now, err := k.LinkByIndex(link.Attrs().Index)
		return err == nil && now.Attrs().RawFlags&unix.IFF_RUNNING != 0, err
	})
}

// linkOf returns the interface of a PCI device, or nil if it has none yet.
func (k kernel) linkOf(address string) (netlink.Link, error) {
	entries, _ := os.ReadDir(path.Join(pciDevices, address, "net"))
	if len(entries) == 0 {
		// A virtio device lies below its PCI function.
		if folders, _ := filepath.Glob(path.Join(pciDevices, address, "virtio*/net")); folders != nil {
			entries, _ = os.ReadDir(folders[0])
		}
	}
	if len(entries) == 0 {
		return nil, nil
	}
	link, err := k.LinkByName(entries[0].Name())
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

// rename goes by way of spare names, since one interface may hold the name that another wants.
func (k kernel) rename(links []netlink.Link, devices []agentapi.Device) error {
	for _, final := range []bool{false, true} {
		for i, link := range links {
			name := devices[i].Interface.Name
			if link.Attrs().Name == name {
				continue
			}
			if !final {
				name = "renaming" + strconv.Itoa(i)
			}
			if err := k.LinkSetName(link, name); err != nil {
				return fmt.Errorf("naming an interface %q: %w", name, err)
			}
		}
	}
	return nil
}

func (k kernel) raise(link netlink.Link, want podnet.Interface) error {
	// The driver normally learns its address from the PF.
	if !strings.EqualFold(link.Attrs().HardwareAddr.String(), want.MAC) {
		mac, err := net.ParseMAC(want.MAC)
		if err == nil {
			err = k.LinkSetHardwareAddr(link, mac)
		}
		if err != nil {
			return fmt.Errorf("setting the MAC to %s: %w", want.MAC, err)
		}
	}
	if want.MTU != 0 && want.MTU != link.Attrs().MTU {
		if err := k.LinkSetMTU(link, want.MTU); err != nil {
			return fmt.Errorf("setting the MTU to %d: %w", want.MTU, err)
		}
	}
	if err := k.LinkSetUp(link); err != nil {
		return fmt.Errorf("raising the link: %w", err)
	}
	// IPAM has made each address unique, and duplicate detection would hold it back for a second.
	flags := unix.IFA_F_NODAD
	if want.AllRoutes {
		flags |= unix.IFA_F_NOPREFIXROUTE
	}
	for _, address := range want.Addresses {
		if err := k.AddrAdd(link, &netlink.Addr{IPNet: podnet.IPNet(address), Flags: flags}); err != nil {
			return fmt.Errorf("adding the address %s: %w", address, err)
		}
	}
	for _, neighbour := range want.Neighbours {
		mac, err := net.ParseMAC(neighbour.MAC)
		if err == nil {
			err = k.NeighSet(&netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: neighbour.Address.AsSlice(), HardwareAddr: mac})
		}
		if err != nil {
			return fmt.Errorf("adding the neighbour %s: %w", neighbour.Address, err)
		}
	}
	for _, route := range want.Routes {
		if err := k.addRoute(link, route); err != nil {
			return fmt.Errorf("adding the route to %s: %w", route.Destination, err)
		}
	}
	return nil
}

func (k kernel) addRoute(link netlink.Link, want podnet.Route) error {
	route := netlink.Route{
		LinkIndex: link.Attrs().Index, Dst: podnet.IPNet(want.Destination.Masked()), Gw: want.Gateway.AsSlice(), Src: want.Source.AsSlice(),
		MTU: want.MTU, AdvMSS: want.AdvMSS, Priority: want.Priority, Table: want.Table,
	}
	if want.OnLink {
		route.Flags = unix.RTNH_F_ONLINK
	}
	if want.Scope != nil {
		route.Scope = netlink.Scope(*want.Scope)
	} else if !want.Gateway.IsValid() {
		route.Scope = netlink.SCOPE_LINK
	}
	// Appended, so that of two interfaces with a default route, the first wins and neither fails.
	if err := k.RouteAppend(&route); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
