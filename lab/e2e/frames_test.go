//go:build e2e

package e2e

import (
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// labFrames opens the peer's end of the wire, for frames of the Ethernet type that is set aside for experiments.
func labFrames(t *testing.T) *os.File {
	const typeInNetworkOrder = 0xb588
	var wire *os.File
	must(t, lab.AsPeer(func() error {
		bridge, err := net.InterfaceByName("peer")
		if err != nil {
			return err
		}
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		wire = os.NewFile(uintptr(fd), "the peer's wire")
		t.Cleanup(func() { _ = wire.Close() })
		return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: typeInNetworkOrder, Ifindex: bridge.Index})
	}))
	return wire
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
