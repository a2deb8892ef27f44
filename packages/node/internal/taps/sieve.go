package taps

import (
	"math"
	"net/netip"
	"slices"

	"golang.org/x/net/bpf"
)

// onward leaves a frame to the next filter.
var onward = program{bpf.RetConstant{Val: math.MaxUint32}}

// sieve drops the ARP that is about other addresses, so that one pod's question does not wake every guest. Announcements pass.
func sieve(addresses []netip.Prefix) program {
	const sender, target = 28, 38
	var own [][]byte
	for _, address := range addresses {
		if address.Addr().Is4() {
			own = append(own, address.Addr().AsSlice())
		}
	}
	announces := program{bpf.LoadAbsolute{Off: sender, Size: 4}, bpf.TAX{}, bpf.LoadAbsolute{Off: target, Size: 4}, bpf.JumpIfX{Cond: bpf.JumpEqual, SkipFalse: 1}}
	return slices.Concat(atLeast(42), announces, onward, oneOf(target, own), onward)
}
