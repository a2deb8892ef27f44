package taps

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/tc"
)

const sysfs = "/sys/class/net"

// Kernel is the node's own links. It reads them from sysfs, which takes no RTNL.
type Kernel struct{}

func tapName(slot int) string    { return nodeapi.SoftwareLinks + strconv.Itoa(slot) }
func detourName(slot int) string { return nodeapi.SoftwareLinks + "r" + strconv.Itoa(slot) }

func attribute(link, name string) string {
	text, _ := os.ReadFile(filepath.Join(sysfs, link, name)) // A link that is gone has none.
	return strings.TrimSpace(string(text))
}

// Slots implements Links.
func (Kernel) Slots() (slots []int, _ error) {
	entries, err := os.ReadDir(sysfs)
	for _, entry := range entries {
		name := entry.Name()
		slot, _ := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(name, nodeapi.SoftwareLinks), "r"))
		if (name == tapName(slot) || name == detourName(slot)) && !slices.Contains(slots, slot) {
			slots = append(slots, slot)
		}
	}
	return slots, err
}

// Make implements Links.
func (Kernel) Make(network config.SoftwareNetwork, tap *Tap) error {
	lower, err := netlink.LinkByName(tap.Lower)
	if err != nil {
		return fmt.Errorf("link %s: %w; `ip link` lists the node's", tap.Lower, err)
	}
	if vlan, tagged := lower.(*netlink.Vlan); tagged {
		tap.VLAN = vlan.VlanId
	}
	// sysfs knows a link by its first name alone.
	tap.Lower = lower.Attrs().Name
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.ParentIndex = tap.Name(), lower.Attrs().Index
	var link netlink.Link = &netlink.IPVtap{IPVlan: netlink.IPVlan{LinkAttrs: attrs, Mode: netlink.IPVLAN_MODE_L2}}
	if network.Kind != config.IPVTap {
		mode := netlink.MACVLAN_MODE_BRIDGE
		if network.Kind == config.Tenant {
			// Even a neighbour on this node is reached through the switch, and its security groups.
			mode = netlink.MACVLAN_MODE_VEPA
		}
		// udev would replace a MAC of the kernel's choice.
		attrs.HardwareAddr = podnet.RandomMAC()
		link = &netlink.Macvtap{Macvlan: netlink.Macvlan{LinkAttrs: attrs, Mode: mode}}
	}
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("making a device on %s: %w", tap.Lower, err)
	}
	tap.Index = link.Attrs().Index
	// Until a guest opens the tap, the node's own stack gets its input, and must not answer.
	if err := errors.Join(tc.AddHooks(tap.Index), setGuard(tap.Index, drop)); err != nil {
		return err
	}
	if network.MaxTxRate > 0 {
		err = tc.Shape(tap.Index, network.MaxTxRate)
	}
	if network.MaxRxRate > 0 {
		err = errors.Join(err, shapeInput(tap.Index, detourName(tap.Slot), network.MaxRxRate))
	}
	if network.Kind != config.IPVTap {
		// The host does not learn which groups a guest joins, and IPv6 needs some.
		err = errors.Join(err, netlink.LinkSetAllmulticastOn(link))
	}
	return errors.Join(err, Raise(link))
}

// Raise brings up a link that only carries pods' traffic. The node itself speaks neither IPv6 nor ARP on it.
func Raise(link netlink.Link) error {
	name := link.Attrs().Name
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/disable_ipv6", []byte("1"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// In this order, as ipvtap turns ARP on when it is raised.
	if err := errors.Join(netlink.LinkSetUp(link), netlink.LinkSetARPOff(link)); err != nil {
		return fmt.Errorf("raising %s: %w", name, err)
	}
	return nil
}

// Exists implements Links.
func (Kernel) Exists(tap Tap) bool {
	return attribute(tap.Name(), "ifindex") == strconv.Itoa(tap.Index)
}

// Check implements Links.
func (Kernel) Check(lower string) error {
	state := attribute(lower, "operstate")
	if state == "" {
		// It may be an alternative name.
		if link, err := netlink.LinkByName(lower); err == nil {
			state = link.Attrs().OperState.String()
		}
	}
	switch state {
	case "up", "unknown":
		return nil
	case "":
		return fmt.Errorf("the node has no link %s", lower)
	default:
		return fmt.Errorf("link %s has no carrier: it is %s", lower, state)
	}
}

// Assign implements Links.
func (Kernel) Assign(tap *Tap, addresses []netip.Prefix) (err error) {
	link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: tap.Index, Name: tap.Name()}}
	fixed := tap.MAC != ""
	if !fixed {
		tap.MAC = attribute(tap.Name(), "address")
	}
	mac, macErr := net.ParseMAC(tap.MAC)
	if tap.MTU, err = strconv.Atoi(attribute(tap.Name(), "mtu")); err != nil || macErr != nil {
		return fmt.Errorf("%s has gone", tap.Name())
	}
	if fixed {
		if err := netlink.LinkSetHardwareAddr(link, mac); err != nil {
			return fmt.Errorf("mac %s, which no other device on %s may have: %w", mac, tap.Lower, err)
		}
	}
	if tap.Kind == config.IPVTap {
		for _, address := range addresses {
			if err := steer(link, address.Addr()); err != nil {
				return fmt.Errorf("the address %s, which no other device on %s may have: %w", address.Addr(), tap.Lower, err)
			}
		}
	}
	if err := tc.SetFilter(tap.Index, netlink.HANDLE_MIN_INGRESS, unix.ETH_P_ARP, sieve(addresses)); err != nil {
		return fmt.Errorf("setting the filter of ARP: %w", err)
	}
	return setGuard(tap.Index, guard(mac, addresses))
}

// steer has an ipvtap get the packets for an address. The link must have that, and the node must not take it for its own.
func steer(link netlink.Link, address netip.Addr) error {
	alone := podnet.IPNet(netip.PrefixFrom(address, address.BitLen()))
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: alone, Scope: unix.RT_SCOPE_HOST, Flags: unix.IFA_F_NOPREFIXROUTE}); err != nil {
		return err
	}
	return netlink.RouteDel(&netlink.Route{
		LinkIndex: link.Attrs().Index, Dst: alone, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
	})
}

// Destroy implements Links.
func (Kernel) Destroy(slot int) error {
	for _, name := range []string{tapName(slot), detourName(slot)} {
		index, err := strconv.Atoi(attribute(name, "ifindex"))
		if err != nil {
			continue
		}
		if err := netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("removing %s: %w", name, err)
		}
	}
	return nil
}
