//go:build e2e

package e2e

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"fastiov/lab/internal/frames"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// labFrames opens the peer's end of the wire, for frames of the Ethernet type that is set aside for experiments.
func labFrames(t *testing.T) *os.File {
	return openWire(t, 0x88b5)
}

func openWire(t *testing.T, ethernetType uint16, filter ...unix.SockFilter) *os.File {
	var wire *frames.Wire
	must(t, lab.AsPeer(func() (err error) { wire, err = frames.OpenFor("peer", ethernetType, filter...); return err }))
	t.Cleanup(func() { _ = wire.Close() })
	return wire.File
}

// receiveFrames returns what so many frames hold, end to end.
func receiveFrames(t *testing.T, wire *os.File, count int) (payloads []byte) {
	const header = 14
	must(t, wire.SetReadDeadline(time.Now().Add(patience/4)))
	frame := make([]byte, 2048)
	for range count {
		size, err := wire.Read(frame)
		must(t, err)
		payloads = append(payloads, frame[header:size]...)
	}
	return payloads
}

// broadcastFrame sends one on a VLAN, or untagged for 0.
func broadcastFrame(t *testing.T, wire *os.File, vlan byte) {
	addresses, tag := []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2, 0, 0, 0, 0, 1}, []byte{0x81, 0, 0, vlan}
	if vlan == 0 {
		tag = nil
	}
	_, err := wire.Write(slices.Concat(addresses, tag, []byte{0x88, 0xb5}, make([]byte, 64)))
	must(t, err)
}

// joinVLAN gives the peer a link on a VLAN. It is a tap, since the kernel that runs the lab may have no VLAN driver.
func joinVLAN(t *testing.T, name string, vlan byte) {
	const tagOfFrame, macs = 0xfffff000 + 44, 12
	wire := openWire(t, unix.ETH_P_ALL,
		unix.SockFilter{Code: unix.BPF_LD | unix.BPF_ABS, K: tagOfFrame}, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: uint32(vlan), Jf: 1},
		unix.SockFilter{Code: unix.BPF_RET, K: 2048}, unix.SockFilter{Code: unix.BPF_RET})
	link := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
	link.Name = name
	must(t, lab.AsPeer(func() error {
		bridge, err := net.InterfaceByName("peer")
		if err != nil {
			return err
		}
		// The bridge keeps only the frames for its own MAC.
		return errors.Join(netlink.LinkAdd(link), netlink.LinkSetHardwareAddr(link, bridge.HardwareAddr), netlink.LinkSetUp(link))
	}))
	t.Cleanup(func() { _ = link.Fds[0].Close() })
	relay := func(from, to *os.File, tag ...byte) {
		frame := make([]byte, 2048)
		for size, err := from.Read(frame); err == nil; size, err = from.Read(frame) {
			_, _ = to.Write(slices.Concat(frame[:macs], tag, frame[macs:size]))
		}
	}
	// The kernel has taken the tag off what comes in.
	go relay(wire, link.Fds[0])
	go relay(link.Fds[0], wire, 0x81, 0, 0, vlan)
}
