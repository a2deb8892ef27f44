package network

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/podnet"
)

// Trial configures a link that leads nowhere, and removes it, so that a warm guest's real one finds the kernel's code warm.
// The VF won't do: it would take in frames of a VLAN that may not be its pod's.
func Trial() error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	k, link := kernel{handle}, &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	link.Name, link.HardwareAddr = "trial", podnet.RandomMAC()
	if err := k.LinkAdd(link); err != nil {
		return fmt.Errorf("making a trial link: %w", err)
	}
	want := podnet.Interface{
		MAC: link.HardwareAddr.String(), Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")},
		Routes: []podnet.Route{{Destination: netip.MustParsePrefix("0.0.0.0/0"), Gateway: netip.MustParseAddr("192.0.2.1")}},
	}
	if err := errors.Join(k.raise(link, want), announce(link.Index, want), k.LinkDel(link)); err != nil {
		return fmt.Errorf("configuring a trial link: %w", err)
	}
	return nil
}
