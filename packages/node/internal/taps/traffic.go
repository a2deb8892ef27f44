package taps

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// addHooks gives a link the places for filters. What a guest sends is its tap's egress.
func addHooks(index int) error {
	return netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}})
}

// setGuard replaces the filter of all that a link sends.
func setGuard(index int, filter program) error {
	if err := setFilter(index, netlink.HANDLE_MIN_EGRESS, unix.ETH_P_ALL, filter); err != nil {
		return fmt.Errorf("setting the filter against spoofing: %w", err)
	}
	return nil
}

// setFilter replaces a link's first filter in one direction. The netlink package can't pass classic BPF.
func setFilter(index int, direction uint32, protocol uint16, filter program) error {
	assembled, err := bpf.Assemble(filter)
	if err != nil {
		return err
	}
	code, err := binary.Append(nil, binary.NativeEndian, assembled)
	if err != nil {
		return err
	}
	const priority = 1
	request := nl.NewNetlinkRequest(unix.RTM_NEWTFILTER, unix.NLM_F_CREATE|unix.NLM_F_REPLACE|unix.NLM_F_ACK)
	request.AddData(&nl.TcMsg{
		Ifindex: int32(index), Handle: 1, Parent: direction, Info: netlink.MakeHandle(priority, nl.Swap16(protocol)),
	})
	request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated("bpf")))
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_OPS_LEN, nl.Uint16Attr(uint16(len(assembled))))
	options.AddRtAttr(nl.TCA_BPF_OPS, code)
	options.AddRtAttr(nl.TCA_BPF_FLAGS, nl.Uint32Attr(nl.TCA_BPF_FLAG_ACT_DIRECT))
	request.AddData(options)
	_, err = request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

// shape bounds what a link sends. It queues, since TCP gets far less than a rate that is enforced by drops alone.
func shape(index, megabits int) error {
	rate := uint64(megabits) * 1_000_000 / 8
	// The bucket holds 20 ms and at least two of the largest offloaded packets, and the queue 100 ms more.
	burst := uint32(max(rate/50, 128<<10))
	err := netlink.QdiscAdd(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_ROOT, Handle: netlink.MakeHandle(1, 0)},
		Rate:       rate, Buffer: netlink.Xmittime(rate, burst), Limit: burst + uint32(rate/10),
	})
	if err != nil {
		return fmt.Errorf("setting a rate: %w", err)
	}
	return nil
}

// shapeInput bounds what a link receives. Linux queues only output, so that takes a detour through an ifb link.
func shapeInput(index int, detourName string, megabits int) error {
	detour := &netlink.Ifb{LinkAttrs: netlink.NewLinkAttrs()}
	detour.Name = detourName
	if err := netlink.LinkAdd(detour); err != nil {
		return fmt.Errorf("making %s: %w", detourName, err)
	}
	if err := errors.Join(shape(detour.Index, megabits), Raise(detour)); err != nil {
		return err
	}
	// With no selector it matches every frame.
	return netlink.FilterAdd(&netlink.U32{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_INGRESS, Protocol: unix.ETH_P_ALL},
		Actions:     []netlink.Action{netlink.NewMirredAction(detour.Index)},
	})
}
