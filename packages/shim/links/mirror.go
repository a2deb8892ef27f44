package links

import (
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/jail"
	"fastiov/packages/internal/tc"
)

// Mirror makes a tap that gets all that the link receives, and whose own input the link sends. The tap goes with its last descriptor.
func (l Link) Mirror(namespacePath string) (tap *os.File, _ error) {
	err := inNamespace(namespacePath, func() (err error) {
		var name string
		if tap, name, err = openTap(); err != nil {
			return err
		}
		if err := l.join(name); err != nil {
			return errors.Join(err, tap.Close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("carrying %s into the guest: %w", l.Name, err)
	}
	return tap, nil
}

func inNamespace(path string, work func() error) error {
	namespace, err := os.Open(path)
	if err != nil {
		return err
	}
	defer namespace.Close()
	return jail.InNetwork(namespace, work)
}

func openTap() (_ *os.File, name string, _ error) {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, "", fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	request, _ := unix.NewIfreq("guest%d") // The name is short enough.
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, "", errors.Join(fmt.Errorf("making a tap: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "tap"), request.Name(), nil
}

func (l Link) join(tapName string) error {
	tap, err := netlink.LinkByName(tapName)
	if err != nil {
		return err
	}
	// Or the host would greet the guest over IPv6. That fails where the host has none.
	const noAddress = 1
	_ = netlink.LinkSetIP6AddrGenMode(tap, noAddress)
	if err := errors.Join(netlink.LinkSetMTU(tap, l.MTU), redirect(tap, l.link), redirect(l.link, tap)); err != nil {
		return err
	}
	return netlink.LinkSetUp(tap)
}

func redirect(from, to netlink.Link) error {
	err := tc.AddHooks(from.Attrs().Index)
	if err == nil {
		err = tc.Redirect(from.Attrs().Index, to.Attrs().Index)
	}
	if err != nil {
		return fmt.Errorf("redirecting the input of %s: %w", from.Attrs().Name, err)
	}
	return nil
}
