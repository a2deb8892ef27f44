package network

import (
	"fmt"
	"net"
	"slices"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/podnet"
)

// announce sends a gratuitous ARP for each IPv4 address, which another pod may have had a moment ago.
// The kernel's own goes out before there is a carrier, and is lost. For IPv6 it waits, as it should.
func announce(index int, link podnet.Interface) error {
	mac, err := net.ParseMAC(link.MAC)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening a packet socket: %w", err)
	}
	// Closing a packet socket waits for an RCU grace period.
	defer func() { go unix.Close(fd) }()

	const arpInNetworkOrder = 0x0608
	everyone := &unix.SockaddrLinklayer{
		Protocol: arpInNetworkOrder, Ifindex: index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	ethernetIPv4Request := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	for _, address := range link.Addresses {
		if ip := address.Addr(); ip.Is4() {
			packet := slices.Concat(ethernetIPv4Request, mac, ip.AsSlice(), make([]byte, 6), ip.AsSlice())
			if err := unix.Sendto(fd, packet, 0, everyone); err != nil {
				return fmt.Errorf("announcing %s: %w", ip, err)
			}
		}
	}
	return nil
}
