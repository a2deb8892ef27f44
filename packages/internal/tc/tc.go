// Package tc filters and shapes what a link carries.
package tc

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// AddHooks gives a link the places for filters.
func AddHooks(index int) error { return netlink.QdiscAdd(hooks(index)) }

// RemoveHooks removes a link's filters, if it has any.
func RemoveHooks(index int) error {
	if err := netlink.QdiscDel(hooks(index)); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}

func hooks(index int) netlink.Qdisc {
	return &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}}
}

// SetFilter replaces a link's first filter in one direction. The netlink package can't pass classic BPF.
func SetFilter(index int, direction uint32, protocol uint16, filter []bpf.Instruction) error {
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

// Shape bounds what a link sends. It queues, since TCP gets far less than a rate that is enforced by drops alone.
func Shape(index, megabits int) error {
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

// Redirect has another link send what a link receives, unless its first filter has dropped that.
func Redirect(from, to int) error {
	// With no selector it matches every frame.
	return netlink.FilterAdd(&netlink.U32{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: from, Parent: netlink.HANDLE_MIN_INGRESS, Protocol: unix.ETH_P_ALL, Priority: 2},
		Actions:     []netlink.Action{netlink.NewMirredAction(to)},
	})
}
