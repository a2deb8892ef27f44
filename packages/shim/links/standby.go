package links

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/tc"
)

// Standby is the host's end of the virtio-net device that carries a pod's traffic while that moves. Only for that time
// its tap is joined to a macvlan on the PF. All these links are in the pod's namespace, and so go with it.
type Standby struct {
	namespacePath, tap string
	// mtu is 0 for the PF's.
	mtu int
	mac net.HardwareAddr
}

const portName, vlanName = "standby-port", "standby-vlan"

// NewStandby makes a tap that leads nowhere.
func NewStandby(namespacePath string, vf podnet.Interface) (s *Standby, tap *os.File, err error) {
	s = &Standby{namespacePath: namespacePath, mtu: vf.MTU}
	if s.mac, err = net.ParseMAC(vf.MAC); err != nil {
		return nil, nil, err
	}
	err = inNamespace(s.namespacePath, func() (err error) {
		tap, s.tap, err = openTap()
		return err
	})
	return s, tap, err
}

// MAC is the pod's.
func (s *Standby) MAC() net.HardwareAddr { return s.mac }

// Wire makes the links afresh, and leaves them down. They enforce the VF's MAC, VLAN and highest rate.
func (s *Standby) Wire(port nodeapi.Port) error {
	if err := s.Unwire(); err != nil {
		return err
	}
	if err := s.addPort(port.Link); err != nil {
		return fmt.Errorf("making a macvlan on %s: %w", port.Link, err)
	}
	return inNamespace(s.namespacePath, func() error {
		outer, err := netlink.LinkByName(portName)
		if err == nil && port.Settings.VLAN != 0 {
			outer, err = addVLAN(outer, port.Settings)
		}
		if err != nil {
			return err
		}
		tap, err := netlink.LinkByName(s.tap)
		if err != nil {
			return err
		}
		in, out := outer.Attrs().Index, tap.Attrs().Index
		if rate := port.Settings.MaxTxRate; rate != 0 {
			err = tc.Shape(in, rate)
		}
		return errors.Join(err, netlink.LinkSetMTU(tap, outer.Attrs().MTU), pass(in, out, nil), pass(out, in, s.mac))
	})
}

func (s *Standby) addPort(pfName string) error {
	pf, err := netlink.LinkByName(pfName)
	if err != nil {
		return err
	}
	// A bond takes all that its ports receive.
	if master, err := netlink.LinkByIndex(pf.Attrs().MasterIndex); pf.Attrs().MasterIndex != 0 && err == nil && master.Type() == "bond" {
		pf = master
	}
	namespace, err := os.Open(s.namespacePath)
	if err != nil {
		return err
	}
	defer namespace.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.ParentIndex, attrs.Namespace = portName, pf.Attrs().Index, netlink.NsFd(namespace.Fd())
	attrs.HardwareAddr, attrs.MTU = s.mac, min(s.mtu, pf.Attrs().MTU)
	if err = netlink.LinkAdd(&netlink.Macvlan{LinkAttrs: attrs, Mode: netlink.MACVLAN_MODE_BRIDGE}); errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("it is the port of a bridge, or has a software network of the kind ipvtap: %w", err)
	}
	return err
}

func addVLAN(port netlink.Link, settings nodeapi.Settings) (netlink.Link, error) {
	vlan := &netlink.Vlan{LinkAttrs: netlink.NewLinkAttrs(), VlanId: settings.VLAN, VlanProtocol: netlink.VLAN_PROTOCOL_8021Q}
	vlan.Name, vlan.ParentIndex, vlan.MTU = vlanName, port.Attrs().Index, port.Attrs().MTU
	if vlan.EgressQosMap = map[uint32]uint32{0: uint32(settings.QoS)}; settings.ServiceTag {
		vlan.VlanProtocol = netlink.VLAN_PROTOCOL_8021AD
	}
	return vlan, netlink.LinkAdd(vlan)
}

// filter goes on with a frame that has no tag. What a guest sends must also be from its MAC, and not be for the switch itself:
// a NIC keeps those frames from a VF, and would take them for the PF's.
func filter(guest net.HardwareAddr) []bpf.Instruction {
	// The verdicts are tc's.
	drop, goOn := bpf.RetConstant{Val: 2}, bpf.RetConstant{Val: 0xffff_ffff}
	require := func(load bpf.Instruction, test bpf.JumpTest, value uint32) []bpf.Instruction {
		return []bpf.Instruction{load, bpf.JumpIf{Cond: test, Val: value, SkipTrue: 1}, drop}
	}
	// The kernel has taken a tag off by now, and has dropped a frame that is too short for these loads.
	program := require(bpf.LoadExtension{Num: bpf.ExtVLANTagPresent}, bpf.JumpEqual, 0)
	if guest != nil {
		const source, etherType, bridgeGroup = 6, 12, 0x0180_c200
		program = slices.Concat(program,
			require(bpf.LoadAbsolute{Off: source, Size: 4}, bpf.JumpEqual, binary.BigEndian.Uint32(guest)),
			require(bpf.LoadAbsolute{Off: source + 4, Size: 2}, bpf.JumpEqual, uint32(binary.BigEndian.Uint16(guest[4:]))),
			require(bpf.LoadAbsolute{Size: 4}, bpf.JumpNotEqual, bridgeGroup))
		for _, control := range []uint32{unix.ETH_P_PAUSE, unix.ETH_P_SLOW, unix.ETH_P_LLDP} {
			program = append(program, require(bpf.LoadAbsolute{Off: etherType, Size: 2}, bpf.JumpNotEqual, control)...)
		}
	}
	return append(program, goOn)
}

// pass has one link send what another receives, and filter lets by.
func pass(from, to int, guest net.HardwareAddr) error {
	if err := errors.Join(tc.AddHooks(from), tc.SetFilter(from, netlink.HANDLE_MIN_INGRESS, unix.ETH_P_ALL, filter(guest))); err != nil {
		return fmt.Errorf("filtering the standby link: %w", err)
	}
	return tc.Redirect(from, to)
}

// each visits those of the links that exist, the lowest first.
func (s *Standby) each(visit func(netlink.Link) error) error {
	return inNamespace(s.namespacePath, func() error {
		for _, name := range []string{portName, vlanName, s.tap} {
			link, err := netlink.LinkByName(name)
			if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
				continue
			}
			if err == nil {
				err = visit(link)
			}
			if err != nil {
				return fmt.Errorf("the link %s: %w", name, err)
			}
		}
		return nil
	})
}

// Raise lets the traffic flow. The host itself says nothing on these links.
func (s *Standby) Raise() error {
	return s.each(func(link netlink.Link) error {
		const noAddress = 1
		_ = netlink.LinkSetIP6AddrGenMode(link, noAddress) // That fails where the host has no IPv6.
		// The host does not learn which groups a guest joins.
		return errors.Join(netlink.LinkSetARPOff(link), netlink.LinkSetAllmulticastOn(link), netlink.LinkSetUp(link))
	})
}

// Unwire leaves only the tap, which leads nowhere again.
func (s *Standby) Unwire() error {
	return s.each(func(link netlink.Link) error {
		if link.Attrs().Name != s.tap {
			return netlink.LinkDel(link)
		}
		return errors.Join(netlink.LinkSetDown(link), tc.RemoveHooks(link.Attrs().Index))
	})
}
