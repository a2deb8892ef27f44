package devicetest

import (
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
)

type pf struct {
	bus, node     int
	address, name string
	unplugged     bool
	raised        bool
	vfs           []netlink.VfInfo
}

// VF is the address of a VF of the nth PF that was added, from 1.
func VF(n, index int) string { return fmt.Sprintf("0000:%02x:%02x.%d", n, 0x10+index/8, index%8) }

// AddPF fits an adapter that is down and has no VFs. The nth has the address 0000:0n:00.0.
func (m *Machine) AddPF(name string, totalVFs, numaNode int) (address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &pf{bus: len(m.pfs) + 1, node: numaNode, name: name}
	p.address = fmt.Sprintf("0000:%02x:00.0", p.bus)
	m.pfs = append(m.pfs, p)
	for file, text := range map[string]any{
		"class": "0x020000", "numa_node": numaNode, "sriov_totalvfs": totalVFs, "sriov_numvfs": 0, "sriov_drivers_autoprobe": 1,
		"net/" + name + "/ifindex": p.bus, "net/" + name + "/operstate": "down",
	} {
		m.files[pci+p.address+"/"+file] = fmt.Sprint(text)
	}
	return p.address
}

// Unplug takes the cable out of the nth PF, or puts it back.
func (m *Machine) Unplug(n int, unplugged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pfs[n-1].unplugged = unplugged
	m.showLink(m.pfs[n-1])
}

func (m *Machine) showLink(p *pf) {
	m.files[pci+p.address+"/net/"+p.name+"/operstate"] = map[bool]string{true: "up", false: "down"}[p.raised && !p.unplugged]
}

// Settings is what the nth PF enforces on one of its VFs.
func (m *Machine) Settings(n, index int) netlink.VfInfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pfs[n-1].vfs[index]
}

// DefaultSettings is what Settings gives for a VF that nothing has set.
func DefaultSettings() netlink.VfInfo {
	return netlink.VfInfo{Mac: make(net.HardwareAddr, 6), Spoofchk: true}
}

func (m *Machine) setVFs(address string, count int) error {
	p := m.pfs[slices.IndexFunc(m.pfs, func(p *pf) bool { return p.address == address })]
	if total, _ := strconv.Atoi(m.files[pci+address+"/sriov_totalvfs"]); count > total {
		return syscall.ERANGE
	}
	if count > 0 && len(p.vfs) > 0 {
		return syscall.EBUSY
	}
	for index := range p.vfs {
		m.remove("/dev/vfio/" + path.Base(m.files[pci+VF(p.bus, index)+"/iommu_group"]))
		m.remove(pci + VF(p.bus, index))
		m.remove(fmt.Sprintf("%s%s/virtfn%d", pci, address, index))
	}
	p.vfs, m.files[pci+address+"/sriov_numvfs"] = nil, strconv.Itoa(count)
	for index := range count {
		vf, group := VF(p.bus, index), fmt.Sprintf("/kernel/iommu_groups/%d", p.bus*1000+index)
		p.vfs = append(p.vfs, DefaultSettings())
		m.files[fmt.Sprintf("%s%s/virtfn%d", pci, address, index)] = "../" + vf
		m.files[pci+vf+"/physfn"] = "../" + address
		m.files[pci+vf+"/driver_override"] = "(null)"
		m.files[pci+vf+"/iommu_group"] = "../../.." + group
		m.files["/sys"+group+"/devices/"+vf] = ""
		if m.files[pci+address+"/sriov_drivers_autoprobe"] == "1" {
			m.files[pci+vf+"/driver"], m.files[pci+vf+"/driver/unbind"] = "../../../bus/pci/drivers/igbvf", ""
		}
	}
	return nil
}

// LinkByIndex implements device.Links, as do the methods below.
func (m *Machine) LinkByIndex(index int) (netlink.Link, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pfs[index-1]
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index, Name: p.name, Vfs: slices.Clone(p.vfs)}}, nil
}

// LinkSetUp gives the PF a link at once, if it has a cable.
func (m *Machine) LinkSetUp(link netlink.Link) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pfs[link.Attrs().Index-1]
	p.raised = true
	m.showLink(p)
	return nil
}

func (m *Machine) set(link netlink.Link, vf int, setting string, change func(*pf, *netlink.VfInfo) error) error {
	if m.BeforeSet != nil {
		if err := m.BeforeSet(VF(link.Attrs().Index, vf), setting); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pfs[link.Attrs().Index-1]
	if vf >= len(p.vfs) {
		return syscall.EINVAL
	}
	return change(p, &p.vfs[vf])
}

// LinkSetVfHardwareAddr takes all zeros for no address.
func (m *Machine) LinkSetVfHardwareAddr(link netlink.Link, vf int, mac net.HardwareAddr) error {
	return m.set(link, vf, "mac", func(_ *pf, info *netlink.VfInfo) error {
		info.Mac = mac
		return nil
	})
}

// LinkSetVfVlanQosProto knows 802.1Q alone.
func (m *Machine) LinkSetVfVlanQosProto(link netlink.Link, vf, vlan, qos, protocol int) error {
	return m.set(link, vf, "vlan", func(_ *pf, info *netlink.VfInfo) error {
		if protocol != 0x8100 {
			return syscall.EPROTONOSUPPORT
		}
		info.Vlan, info.Qos = vlan, qos
		return nil
	})
}

// LinkSetVfSpoofchk always works.
func (m *Machine) LinkSetVfSpoofchk(link netlink.Link, vf int, check bool) error {
	return m.set(link, vf, "spoofchk", func(_ *pf, info *netlink.VfInfo) error {
		info.Spoofchk = check
		return nil
	})
}

// LinkSetVfTrust always works.
func (m *Machine) LinkSetVfTrust(link netlink.Link, vf int, trust bool) error {
	return m.set(link, vf, "trust", func(_ *pf, info *netlink.VfInfo) error {
		info.Trust = map[bool]uint32{true: 1}[trust]
		return nil
	})
}

// LinkSetVfState is refused, even for the default.
func (m *Machine) LinkSetVfState(netlink.Link, int, uint32) error { return syscall.EOPNOTSUPP }

// LinkSetVfRate has no least rate, and is refused without a link.
func (m *Machine) LinkSetVfRate(link netlink.Link, vf, least, most int) error {
	return m.set(link, vf, "rate", func(p *pf, info *netlink.VfInfo) error {
		if least != 0 || most > 1000 || p.unplugged {
			return syscall.EINVAL
		}
		info.MaxTxRate = uint32(most)
		return nil
	})
}
