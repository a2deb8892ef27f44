// Package frames is the peer's end of a network function: it sends numbered Ethernet frames, and counts those that come back.
package frames

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Broadcast reaches a pod whose MAC is not known yet.
var Broadcast = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// experimental is an Ethernet type that is set aside for such use.
var experimental = []byte{0x88, 0xb6}

// Wire is a link of the network namespace in which it was opened.
type Wire struct {
	*os.File
	MAC net.HardwareAddr
}

// Open takes a link's name.
func Open(name string) (*Wire, error) { return OpenFor(name, binary.BigEndian.Uint16(experimental)) }

// OpenFor opens a link for frames of any one Ethernet type, or for ETH_P_ALL, that pass a filter.
func OpenFor(name string, ethernetType uint16, filter ...unix.SockFilter) (*Wire, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	wire := &Wire{os.NewFile(uintptr(fd), name), link.HardwareAddr}
	if filter != nil {
		err = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
	}
	if err == nil {
		inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, ethernetType))
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: inNetworkOrder, Ifindex: link.Index})
	}
	if err != nil {
		return nil, errors.Join(err, wire.Close())
	}
	return wire, nil
}

func payload(number int) []byte {
	return slices.Concat(experimental, binary.BigEndian.AppendUint32(nil, uint32(number)), bytes.Repeat([]byte("frame"), 12))
}

// Offer broadcasts until ctx ends, so that a function has a frame to forward as soon as it can.
func (w *Wire) Offer(ctx context.Context) {
	for ctx.Err() == nil {
		_, _ = w.Write(slices.Concat(Broadcast, w.MAC, payload(0))) // Whoever waits for the function notices.
		time.Sleep(20 * time.Millisecond)
	}
}

// Exchange sends frames to a MAC, one at a time, and counts those that come back from it whole. It stops at the first that doesn't.
func (w *Wire) Exchange(to net.HardwareAddr, count int, patience time.Duration) (returned int, err error) {
	frame := make([]byte, 2048)
	for ; returned < count; returned++ {
		_, err = w.Write(slices.Concat(to, w.MAC, payload(returned+1)))
		err = errors.Join(err, w.SetReadDeadline(time.Now().Add(patience)))
		for size := 0; err == nil && !bytes.HasPrefix(frame[:size], slices.Concat(w.MAC, to, payload(returned+1))); {
			size, err = w.Read(frame)
		}
		if err != nil {
			return returned, err
		}
	}
	return returned, nil
}
