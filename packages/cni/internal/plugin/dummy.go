package plugin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/podnet"
)

// dummy stands for the guest's interface in the pod's namespace on the host, where runtimes and
// chained plugins look for one. It carries no traffic. Its alias is its sandbox's id.
type dummy struct {
	handle *netlink.Handle
	link   netlink.Link
}

// dummyKind is a variable for tests, whose kernel may have no dummy driver.
var dummyKind = "dummy"

func enter(path string) (*netlink.Handle, error) {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return nil, fmt.Errorf("opening the network namespace %s: %w", path, err)
	}
	defer func() { _ = namespace.Close() }()
	if own, err := netns.Get(); err == nil {
		defer func() { _ = own.Close() }()
		if own.Equal(namespace) {
			return nil, types.NewError(types.ErrInvalidNetNS, "CNI_NETNS is the host's own network namespace", "")
		}
	}
	return netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
}

func addDummy(args *skel.CmdArgs, iface podnet.Interface) (*dummy, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.Flags = iface.Name, iface.MTU, net.FlagUp
	var err error
	if attrs.HardwareAddr, err = net.ParseMAC(iface.MAC); err != nil {
		return nil, err
	}
	d := &dummy{link: &netlink.GenericLink{LinkAttrs: attrs, LinkType: dummyKind}}
	if d.handle, err = enter(args.Netns); err != nil {
		return nil, err
	}
	if err = d.handle.LinkAdd(d.link); err == nil {
		if err = d.handle.LinkSetAlias(d.link, args.ContainerID); err != nil {
			err = errors.Join(err, d.remove())
		}
	}
	if err != nil {
		d.close()
		return nil, fmt.Errorf("making the link %s in %s: %w", iface.Name, args.Netns, err)
	}
	return d, nil
}

func (d *dummy) addAddresses(addresses []netip.Prefix) error {
	for _, address := range addresses {
		if err := d.handle.AddrAdd(d.link, &netlink.Addr{IPNet: podnet.IPNet(address), Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("giving %s the address %s: %w", d.link.Attrs().Name, address, err)
		}
	}
	return nil
}

func (d *dummy) setMAC(text string) error {
	mac, err := net.ParseMAC(text)
	if err != nil {
		return err
	}
	return d.handle.LinkSetHardwareAddr(d.link, mac)
}

func (d *dummy) remove() error {
	if err := removeDHCPLinks(d.handle, d.link.Attrs().Name); err != nil {
		return fmt.Errorf("removing the links for DHCP: %w", err)
	}
	if err := d.handle.LinkDel(d.link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("removing the link %s: %w", d.link.Attrs().Name, err)
	}
	return nil
}

func (d *dummy) close() { d.handle.Close() }

var errNoDummy = errors.New("its link is not in the pod's network namespace")

func findDummy(args *skel.CmdArgs) (*dummy, error) {
	handle, err := enter(args.Netns)
	// A namespace that has been unmounted can leave a plain file behind, which setns refuses.
	if err != nil && !isNamespace(args.Netns) {
		return nil, errNoDummy
	}
	if err != nil {
		return nil, err
	}
	link, err := handle.LinkByName(args.IfName)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent ||
		err == nil && (link.Type() != dummyKind || link.Attrs().Alias != args.ContainerID) {
		err = errNoDummy
	}
	if err != nil {
		handle.Close()
		return nil, err
	}
	return &dummy{handle, link}, nil
}

func isNamespace(path string) bool {
	var info unix.Statfs_t
	return unix.Statfs(path, &info) == nil && info.Type == unix.NSFS_MAGIC
}

// removeDummy succeeds if the link, or its namespace, is gone or is another sandbox's.
func removeDummy(args *skel.CmdArgs) error {
	d, err := findDummy(args)
	if errors.Is(err, errNoDummy) {
		return nil
	}
	if err != nil {
		return err
	}
	defer d.close()
	return d.remove()
}

func checkDummy(args *skel.CmdArgs, iface podnet.Interface) error {
	d, err := findDummy(args)
	if err != nil {
		return fmt.Errorf("%s: %w", iface.Name, err)
	}
	defer d.close()
	if mac := d.link.Attrs().HardwareAddr.String(); mac != iface.MAC {
		return fmt.Errorf("%s has the MAC %s, and its lease %s", iface.Name, mac, iface.MAC)
	}
	present, err := d.handle.AddrList(d.link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	for _, address := range iface.Addresses {
		if !slices.ContainsFunc(present, func(a netlink.Addr) bool { return podnet.Prefix(*a.IPNet) == address }) {
			return fmt.Errorf("%s has lost the address %s", iface.Name, address)
		}
	}
	return nil
}
