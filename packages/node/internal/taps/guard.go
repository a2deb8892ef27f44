package taps

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// maxAddresses keeps each jump of a guard within classic BPF's 255 instructions.
const maxAddresses = 8

// The verdicts are tc's.
var (
	pass = program{bpf.RetConstant{Val: 0}}
	drop = program{bpf.RetConstant{Val: 2}}
)

// program is classic BPF, which needs no privilege but CAP_NET_ADMIN. Control leaves one by a verdict, or at its end.
type program []bpf.Instruction

// guard lets a guest send only untagged ARP, IPv4 and IPv6, and only under its own MAC and addresses.
func guard(mac net.HardwareAddr, addresses []netip.Prefix) program {
	const sourceMAC, etherType = 6, 12
	var v4, v6 [][]byte
	for _, address := range addresses {
		if ip := address.Addr(); ip.Is4() {
			v4 = append(v4, ip.AsSlice())
		} else {
			v6 = append(v6, ip.AsSlice())
		}
	}
	if v6 != nil {
		v6 = append(v6, linkLocal(mac))
	}
	carries := func(protocol uint16, then program) program {
		return when(etherType, binary.BigEndian.AppendUint16(nil, protocol), then)
	}
	return slices.Concat(
		atLeast(14),
		when(sourceMAC, mac, program{bpf.Jump{Skip: 1}}), drop,
		carries(unix.ETH_P_IP, guardIPv4(v4)),
		carries(unix.ETH_P_ARP, guardARP(mac, v4)),
		carries(unix.ETH_P_IPV6, guardIPv6(v6)),
		drop,
	)
}

func guardIPv4(own [][]byte) program {
	const source = 26
	return slices.Concat(atLeast(34), oneOf(source, own), pass)
}

func guardARP(mac net.HardwareAddr, own [][]byte) program {
	const header, senderMAC, sender = 14, 22, 28
	ethernetAndIPv4 := []byte{0, 1, 8, 0, 6, 4}
	return slices.Concat(atLeast(42), oneOf(header, [][]byte{ethernetAndIPv4}), oneOf(senderMAC, [][]byte{mac}), oneOf(sender, own), pass)
}

func guardIPv6(own [][]byte) program {
	const nextHeader, hopLimit, source, icmpType, target = 20, 21, 22, 54, 62
	const routerAdvertisement, neighbourAdvertisement, redirect = 134, 136, 137
	discovery := slices.Concat(
		atLeast(icmpType+1),
		when(icmpType, []byte{routerAdvertisement}, drop),
		when(icmpType, []byte{redirect}, drop),
		when(icmpType, []byte{neighbourAdvertisement}, slices.Concat(atLeast(target+16), oneOf(target, own))),
	)
	// Neighbour discovery counts only with the highest hop limit, and must not hide behind another header.
	var hidden program
	for _, extension := range []byte{unix.IPPROTO_HOPOPTS, unix.IPPROTO_ROUTING, unix.IPPROTO_FRAGMENT, unix.IPPROTO_AH, unix.IPPROTO_DSTOPTS} {
		hidden = append(hidden, when(nextHeader, []byte{extension}, drop)...)
	}
	return slices.Concat(
		atLeast(54), oneOf(source, own),
		when(hopLimit, []byte{255}, hidden),
		when(nextHeader, []byte{unix.IPPROTO_ICMPV6}, discovery),
		pass,
	)
}

// linkLocal is the address that the guest's kernel makes of its MAC.
func linkLocal(mac net.HardwareAddr) []byte {
	return []byte{0xfe, 0x80, 0, 0, 0, 0, 0, 0, mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}
}

// atLeast must come before a load. One beyond a frame's end ends the program with 0, which tc takes for a pass.
func atLeast(length uint32) program {
	return slices.Concat(program{bpf.LoadExtension{Num: bpf.ExtLen}, bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: length, SkipTrue: 1}}, drop)
}

// when runs then if the frame has these bytes at an offset.
func when(offset uint32, want []byte, then program) program {
	for _, part := range slices.Backward(slices.Collect(slices.Chunk(want, 4))) {
		want = want[:len(want)-len(part)]
		var value uint32
		for _, b := range part {
			value = value<<8 | uint32(b)
		}
		if len(then) > 255 {
			panic("a jump is too long for classic BPF")
		}
		then = append(program{
			bpf.LoadAbsolute{Off: offset + uint32(len(want)), Size: len(part)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(then))},
		}, then...)
	}
	return then
}

// oneOf drops a frame that has none of the values at an offset.
func oneOf(offset uint32, values [][]byte) program {
	rest := drop
	for _, value := range values {
		rest = slices.Concat(when(offset, value, program{bpf.Jump{Skip: uint32(len(rest))}}), rest)
	}
	return rest
}
