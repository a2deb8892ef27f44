package machine

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// The lab's side of its two networks. The node's side is in node/.
const (
	peerBridge        = "peer"
	peerAddress       = "198.18.0.1/16"
	managementTap     = "management"
	managementAddress = "198.19.0.1/24"
	managementMAC     = "52:54:00:fa:00:01"
)

func pfTap(index int) string { return fmt.Sprintf("pf%d", index) }

// startInNewNetwork starts cmd in a network namespace of its own, with the lab's links in it.
func startInNewNetwork(cmd *exec.Cmd, pfs int) error {
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		if err := addLinks(pfs); err != nil {
			return err
		}
		return cmd.Start()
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

func addLinks(pfs int) error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("raising the loopback link: %w", err)
	}
	if err := addLink(newTap(managementTap, 0), managementAddress); err != nil {
		return err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = peerBridge
	if err := addLink(bridge, peerAddress); err != nil {
		return err
	}
	for i := range pfs {
		if err := addLink(newTap(pfTap(i), bridge.Index), ""); err != nil {
			return err
		}
	}
	return nil
}

func newTap(name string, bridgeIndex int) netlink.Link {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MasterIndex = name, bridgeIndex
	return &netlink.Tuntap{LinkAttrs: attrs, Mode: netlink.TUNTAP_MODE_TAP}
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
