package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/podnet"
)

// announce tells the neighbours the MAC of each address, which another pod may have had a moment ago. The kernel's
// own gratuitous ARP goes out before there is a carrier, and it advertises no IPv6 address that skips duplicate detection.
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

	const arpInNetworkOrder, ipv6InNetworkOrder = 0x0608, 0xdd86
	for _, address := range link.Addresses {
		ip, everyone := address.Addr(), &unix.SockaddrLinklayer{Ifindex: index, Halen: 6}
		var packet []byte
		if ip.Is4() {
			packet, everyone.Protocol, everyone.Addr = gratuitousARP(ip, mac), arpInNetworkOrder, [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
		} else {
			packet, everyone.Protocol, everyone.Addr = advertisement(ip, mac), ipv6InNetworkOrder, [8]byte{0x33, 0x33, 0, 0, 0, 1}
		}
		if err := unix.Sendto(fd, packet, 0, everyone); err != nil {
			return fmt.Errorf("announcing %s: %w", ip, err)
		}
	}
	return nil
}

func gratuitousARP(ip netip.Addr, mac net.HardwareAddr) []byte {
	ethernetIPv4Request := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	return slices.Concat(ethernetIPv4Request, mac, ip.AsSlice(), make([]byte, 6), ip.AsSlice())
}

// advertisement is an unsolicited neighbour advertisement to all nodes (RFC 4861, 7.2.6), with its IPv6 header.
func advertisement(ip netip.Addr, mac net.HardwareAddr) []byte {
	const neighbourAdvertisement, override, targetMACOption, hopLimit = 136, 0x20, 2, 255
	ends := slices.Concat(ip.AsSlice(), netip.IPv6LinkLocalAllNodes().AsSlice())
	message := slices.Concat([]byte{neighbourAdvertisement, 0, 0, 0, override, 0, 0, 0}, ip.AsSlice(), []byte{targetMACOption, 1}, mac)
	sum := uint32(len(message) + unix.IPPROTO_ICMPV6)
	for word := range slices.Chunk(slices.Concat(ends, message), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(message[2:], ^uint16(sum))
	return slices.Concat([]byte{6 << 4, 0, 0, 0, 0, byte(len(message)), unix.IPPROTO_ICMPV6, hopLimit}, ends, message)
}
