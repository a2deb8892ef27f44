package machine

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Gateway is the lab's address on the management network.
const Gateway = "198.19.0.1"

const peerBridge, managementBridge = "peer", "management"

// Address is the node's own on the management network.
func (l *Lab) Address() string { return fmt.Sprint("198.19.0.", 1+l.number()) }

func (l *Lab) managementMAC() string { return fmt.Sprintf("52:54:00:fa:00:%02x", l.number()) }

func (l *Lab) managementTap() string { return fmt.Sprint("node", l.number()) }

func (l *Lab) pfTap(index int) string {
	return fmt.Sprint(map[int]string{2: "node2-"}[l.number()], "pf", index)
}

// startInNetwork starts cmd with the node's taps: the first node's in a new network namespace, and the second's in the first's.
func (l *Lab) startInNetwork(cmd *exec.Cmd, pfs int) error {
	start := func() error {
		err := addTap(l.managementTap(), managementBridge)
		for i := range pfs {
			err = errors.Join(err, addTap(l.pfTap(i), peerBridge))
		}
		if err != nil {
			return err
		}
		return cmd.Start()
	}
	if l.first != nil {
		return l.first.AsPeer(start)
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		if err := addBridges(); err != nil {
			return err
		}
		return start()
	})
}

// AsPeer calls open in the lab's network namespace. The sockets that it makes stay there.
func (l *Lab) AsPeer(open func() error) error {
	qemu, running := l.qemu()
	if !running {
		return ErrDown
	}
	namespace, err := netns.GetFromPid(qemu.pid)
	if err != nil {
		return fmt.Errorf("opening the lab's network namespace: %w", err)
	}
	defer func() { _ = namespace.Close() }()
	return onSpareThread(func() error {
		if err := netns.Set(namespace); err != nil {
			return fmt.Errorf("joining the lab's network namespace: %w", err)
		}
		return open()
	})
}

// Serve answers HTTP at a port of Gateway, or at any for 0, for as long as this process runs. It returns the address.
func (l *Lab) Serve(port int, handler http.Handler) (address string, _ error) {
	err := l.AsPeer(func() error {
		listener, err := net.Listen("tcp", fmt.Sprint(Gateway, ":", port))
		if err == nil {
			address = listener.Addr().String()
			go func() { _ = http.Serve(listener, handler) }()
		}
		return err
	})
	return address, err
}

// onSpareThread lets work change its thread's namespace.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		// Never unlocked, so that the thread ends with this goroutine.
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

func addBridges() error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("raising the loopback link: %w", err)
	}
	for i, bridge := range [][2]string{{managementBridge, Gateway + "/24"}, {peerBridge, "198.18.0.1/16"}} {
		attrs := netlink.NewLinkAttrs()
		// Or it would take another MAC as the second node's taps join.
		attrs.Name, attrs.HardwareAddr = bridge[0], net.HardwareAddr{0x52, 0x54, 0, 0xfa, 0xff, byte(i)}
		if err := addLink(&netlink.Bridge{LinkAttrs: attrs}, bridge[1]); err != nil {
			return err
		}
	}
	return nil
}

func addTap(name, bridgeName string) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	// A second node that has been down has left its taps.
	if _, err := netlink.LinkByName(name); err == nil {
		return nil
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MasterIndex = name, bridge.Attrs().Index
	return addLink(&netlink.Tuntap{LinkAttrs: attrs, Mode: netlink.TUNTAP_MODE_TAP}, "")
}

// addLink creates a link and raises it. The address may be empty.
func addLink(link netlink.Link, address string) error {
	name := link.Attrs().Name
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("creating the link %s: %w", name, err)
	}
	if address != "" {
		addr, err := netlink.ParseAddr(address)
		if err == nil {
			err = netlink.AddrAdd(link, addr)
		}
		if err != nil {
			return fmt.Errorf("giving %s the address %s: %w", name, address, err)
		}
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return fmt.Errorf("raising %s: %w", name, err)
	}
	return nil
}
