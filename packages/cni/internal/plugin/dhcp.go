package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/jail"
	"fastiov/packages/internal/nodeapi"
)

// The dhcp IPAM plugin asks for an address, and renews it, through a link in the pod's namespace on the host. The VF can't be
// that link, so it gets a macvlan on the VF's PF, in the same VLAN. That has no address, and answers nothing.

// dhcpLinks names an attachment's macvlan, and the link that asks. They differ only with a VLAN.
func dhcpLinks(ifName string) (lower, upper string) {
	sum := crc32.ChecksumIEEE([]byte(ifName))
	return fmt.Sprintf("uplink%08x", sum), fmt.Sprintf("dhcp%08x", sum)
}

// addDHCPLink ties the request to the pool that the link is on.
func (c *call) addDHCPLink(ctx context.Context, pod *netlink.Handle, request *nodeapi.LeaseRequest) error {
	uplink, err := nodeapi.FindUplink.Call(ctx, c.Dial, *request)
	if err != nil {
		return err
	}
	request.Selector.Pool = uplink.Pool
	if err := c.stackDHCPLinks(pod, uplink.Interface); err != nil {
		return fmt.Errorf("making a link for DHCP on %s: %w", uplink.Interface, err)
	}
	return nil
}

func (c *call) stackDHCPLinks(pod *netlink.Handle, pfName string) error {
	pf, err := netlink.LinkByName(pfName)
	if err != nil {
		return err
	}
	namespace, err := os.Open(c.args.Netns)
	if err != nil {
		return err
	}
	defer namespace.Close()
	settings := c.network.Settings
	lower, upper := dhcpLinks(c.args.IfName)
	if settings.VLAN == 0 {
		lower = upper
	}
	attrs := netlink.NewLinkAttrs()
	// A port of a bond can have no macvlan.
	attrs.Name, attrs.ParentIndex, attrs.Namespace = lower, cmp.Or(pf.Attrs().MasterIndex, pf.Attrs().Index), netlink.NsFd(namespace.Fd())
	if err := netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: attrs, Mode: netlink.MACVLAN_MODE_PRIVATE}); err != nil {
		return err
	}
	index, err := c.raiseSilently(pod, lower)
	if err != nil || settings.VLAN == 0 {
		return err
	}
	vlan := &netlink.Vlan{LinkAttrs: netlink.NewLinkAttrs(), VlanId: settings.VLAN, VlanProtocol: netlink.VLAN_PROTOCOL_8021Q}
	if vlan.Name, vlan.ParentIndex = upper, index; settings.ServiceTag {
		vlan.VlanProtocol = netlink.VLAN_PROTOCOL_8021AD
	}
	if err = pod.LinkAdd(vlan); err == nil {
		_, err = c.raiseSilently(pod, upper)
	}
	return err
}

// raiseSilently keeps a link from answering ARP for the dummy's address, which is the guest's, and from speaking IPv6.
func (c *call) raiseSilently(pod *netlink.Handle, name string) (index int, _ error) {
	link, err := pod.LinkByName(name)
	if err != nil {
		return 0, err
	}
	err = errors.Join(pod.LinkSetAlias(link, c.args.ContainerID), pod.LinkSetARPOff(link), switchIPv6Off(c.args.Netns, name))
	if err == nil {
		err = pod.LinkSetUp(link)
	}
	return link.Attrs().Index, err
}

func switchIPv6Off(namespacePath, link string) error {
	namespace, err := os.Open(namespacePath)
	if err != nil {
		return err
	}
	defer namespace.Close()
	return jail.InNetwork(namespace, func() error {
		if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link+"/disable_ipv6", []byte("1"), 0); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

func removeDHCPLinks(pod *netlink.Handle, ifName string) (failures error) {
	lower, upper := dhcpLinks(ifName)
	for _, name := range []string{upper, lower} {
		if link, err := pod.LinkByName(name); err == nil {
			if err := pod.LinkDel(link); !errors.Is(err, unix.ENODEV) {
				failures = errors.Join(failures, err)
			}
		}
	}
	return failures
}
