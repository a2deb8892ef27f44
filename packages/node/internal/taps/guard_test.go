package taps

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
)

var (
	ownMAC, otherMAC = net.HardwareAddr{2, 0, 0, 0, 0, 1}, net.HardwareAddr{2, 0, 0, 0, 0, 2}
	everyone         = net.HardwareAddr{255, 255, 255, 255, 255, 255}
)

func ip(text string) []byte { return netip.MustParseAddr(text).AsSlice() }

func frame(from net.HardwareAddr, etherType uint16, parts ...[]byte) []byte {
	return slices.Concat(everyone, from, []byte{byte(etherType >> 8), byte(etherType)}, slices.Concat(parts...))
}

func ipv4(mac net.HardwareAddr, from string) []byte {
	return frame(mac, 0x0800, []byte{0x45, 0, 0, 20, 0, 0, 0, 0, 64, 17, 0, 0}, ip(from), ip("192.0.2.1"))
}

func arp(mac net.HardwareAddr, address string) []byte {
	return frame(ownMAC, 0x0806, []byte{0, 1, 8, 0, 6, 4, 0, 2}, mac, ip(address), everyone, ip("192.0.2.1"))
}

func ipv6(from string, next, hops byte, payload ...byte) []byte {
	return frame(ownMAC, 0x86dd, []byte{0x60, 0, 0, 0, 0, byte(len(payload)), next, hops}, ip(from), ip("ff02::1"), payload)
}

func icmp6(kind byte, target string) []byte {
	return ipv6("2001:db8::7", 58, 255, slices.Concat([]byte{kind, 0, 0, 0, 0, 0, 0, 0}, ip(target))...)
}

func passes(t *testing.T, addresses []string) func([]byte) bool {
	var prefixes []netip.Prefix
	for _, address := range addresses {
		prefixes = append(prefixes, netip.MustParsePrefix(address))
	}
	machine, err := bpf.NewVM(guard(ownMAC, prefixes))
	if err != nil {
		t.Fatal(err)
	}
	return func(frame []byte) bool {
		verdict, err := machine.Run(frame)
		if err != nil {
			t.Fatal(err)
		}
		return verdict == 0
	}
}

func TestAGuestSendsOnlyUnderItsOwnMACAndAddresses(t *testing.T) {
	sends := passes(t, []string{"192.0.2.7/24", "198.51.100.7/24", "2001:db8::7/64"})
	for name, honest := range map[string][]byte{
		"IPv4": ipv4(ownMAC, "192.0.2.7"), "its second address": ipv4(ownMAC, "198.51.100.7"), "ARP": arp(ownMAC, "192.0.2.7"),
		"IPv6": ipv6("2001:db8::7", 17, 64), "its link-local address": ipv6("fe80::ff:fe00:1", 0, 1), "an advertisement": icmp6(136, "2001:db8::7"),
	} {
		if !sends(honest) {
			t.Errorf("%s is dropped", name)
		}
		for length := range len(honest) {
			if sends(honest[:length]) {
				t.Errorf("%s passes when it is cut to %d bytes", name, length)
			}
		}
	}
	if !sends(icmp6(135, "2001:db8::1")) {
		t.Error("a solicitation is dropped")
	}
	for name, forged := range map[string][]byte{
		"another MAC": ipv4(otherMAC, "192.0.2.7"), "another address": ipv4(ownMAC, "192.0.2.8"),
		"ARP for another address": arp(ownMAC, "192.0.2.1"), "ARP for another MAC": arp(otherMAC, "192.0.2.7"),
		"another IPv6 address": ipv6("2001:db8::8", 17, 64), "the router's link-local address": ipv6("fe80::1", 17, 64),
		"an advertisement of another": icmp6(136, "2001:db8::1"), "a router's advertisement": icmp6(134, "::"), "a redirect": icmp6(137, "2001:db8::7"),
		"discovery behind a header": ipv6("2001:db8::7", 60, 255, 58, 0, 1, 4, 0, 0, 0, 0, 134),
		"a VLAN's tag":              frame(ownMAC, 0x8100, []byte{0, 7}, ipv4(ownMAC, "192.0.2.7")[12:]),
	} {
		if sends(forged) {
			t.Errorf("%s passes", name)
		}
	}
}

func TestAGuardHoldsTheMostAddressesOfEitherFamilyAndBarsTheOther(t *testing.T) {
	var v4, v6 []string
	for digit := range byte(maxAddresses) {
		v4, v6 = append(v4, "192.0.2."+string('0'+digit)+"/24"), append(v6, "2001:db8::"+string('0'+digit)+"/64")
	}
	four, six := ipv4(ownMAC, "192.0.2.7"), icmp6(136, "2001:db8::0")
	if sends := passes(t, v4); !sends(four) || sends(six) || sends(ipv6("fe80::ff:fe00:1", 17, 64)) {
		t.Error("wrong verdicts for a pod with only IPv4")
	}
	if sends := passes(t, v6); sends(four) || !sends(six) {
		t.Error("wrong verdicts for a pod with only IPv6")
	}
}

func TestAGuestHearsOnlyARPThatIsAboutItOrAnnouncesAnAddress(t *testing.T) {
	for _, c := range []struct {
		own, sender string
		heard       bool
	}{{"192.0.2.1/24", "192.0.2.9", true}, {"192.0.2.7/24", "192.0.2.1", true}, {"192.0.2.7/24", "192.0.2.9", false}, {"2001:db8::7/64", "192.0.2.9", false}} {
		machine, err := bpf.NewVM(sieve([]netip.Prefix{netip.MustParsePrefix(c.own)}))
		if err != nil {
			t.Fatal(err)
		}
		if verdict, err := machine.Run(arp(otherMAC, c.sender)); err != nil || (int32(verdict) == -1) != c.heard {
			t.Errorf("%+v: the verdict on ARP about 192.0.2.1 is %d, %v", c, verdict, err)
		}
	}
}
