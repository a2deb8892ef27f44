package device

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"

	"fastiov/packages/internal/nodeapi"
)

// VF says where a virtual function is.
type VF struct {
	Address string `json:"address"`
	// PF is the PCI address of its physical function, and Index its number there.
	PF       string `json:"pf"`
	Index    int    `json:"index"`
	Group    string `json:"iommu_group"`
	NUMANode int    `json:"numa_node"`
	// Fault is why the VF can't be passed to a guest, or "".
	Fault     string    `json:"fault,omitempty"`
	Mediation Mediation `json:"mediation,omitzero"`
}

// Function is a VF that can be acted on.
type Function struct {
	host Host
	vf   VF
}

// Function returns the handle of one of the host's VFs.
func (h Host) Function(vf VF) Function { return Function{h, vf} }

// Check fails if a guest would get no traffic through the VF. It never waits.
func (f Function) Check() error {
	if f.host.driver(f.vf.Address) != vfioDriver {
		return fmt.Errorf("VF %s is no longer bound to %s: run `systemctl restart fastiov-pools`", f.vf.Address, vfioDriver)
	}
	return f.host.CheckLink(f.vf.PF)
}

// Group returns the present number of the IOMMU group, or "" if the device has gone. One that is made again may get another.
func (f Function) Group() string {
	if f.vf.IsMediated() {
		return f.host.target(mediatedDevices + f.vf.Address + "/iommu_group")
	}
	return f.host.target(pciDevices + f.vf.Address + "/iommu_group")
}

// Held reports whether a process may still have the VF. A VFIO group opens once at a time, and opens
// again only when its device is closed and its DMA is unmapped. So asking, while a VMM is about to
// open the group, would make that VMM fail.
func (f Function) Held() bool {
	group := f.vf.Group
	if group == "" {
		group = f.Group()
	}
	if group == "" {
		return false
	}
	err := f.host.Files.Probe("/dev/vfio/" + group)
	return err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENODEV)
}

// Configure applies settings to a VF that has the default ones. It sends only those that differ:
// each takes the kernel's one network lock, some reset the VF, and no driver has them all.
func (f Function) Configure(want nodeapi.Settings) error {
	_, link, err := f.host.uplink(f.vf.PF)
	if err == nil {
		err = f.host.change(link, f.vf.Index, nodeapi.Settings{}, want)
	}
	if err != nil {
		return fmt.Errorf("VF %s: %w", f.vf.Address, err)
	}
	return nil
}

// SetMAC changes that one setting, also under a guest.
func (f Function) SetMAC(mac string) error { return f.Configure(nodeapi.Settings{MAC: mac}) }

// Reset gives the VF the default settings. It starts from what the PF reports, whoever set that.
func (f Function) Reset() error {
	if f.host.target(pciDevices+f.vf.Address+"/physfn") == "" {
		// The VF was destroyed, and its settings with it.
		return nil
	}
	link, err := f.host.readPF(f.vf.PF)
	if err != nil {
		return err
	}
	return f.host.restore(link, f.vf.Index)
}

func (h Host) readPF(pf string) (netlink.Link, error) {
	name, link, err := h.uplink(pf)
	if err != nil {
		return nil, err
	}
	if link, err = h.Links.LinkByIndex(link.Attrs().Index); err != nil {
		return nil, fmt.Errorf("reading the settings of %s: %w", name, err)
	}
	return link, nil
}

// Verify fails if the PF no longer has the settings that Configure gave it.
func (f Function) Verify(want nodeapi.Settings) error {
	link, err := f.host.readPF(f.vf.PF)
	if err != nil {
		return err
	}
	have, err := settingsOf(link, f.vf.Index)
	// Not every driver reports the tag's protocol, and a trusted guest may choose its own MAC.
	have.ServiceTag = want.ServiceTag
	if want.Trust {
		have.MAC = want.MAC
	}
	if err == nil && have != want {
		err = fmt.Errorf("VF %s was changed on its PF: it has %+v, and should have %+v", f.vf.Address, have, want)
	}
	return err
}

func (h Host) restore(link netlink.Link, index int) error {
	have, err := settingsOf(link, index)
	if err != nil {
		return err
	}
	return h.change(link, index, have, nodeapi.Settings{})
}

func settingsOf(link netlink.Link, index int) (nodeapi.Settings, error) {
	if index >= len(link.Attrs().Vfs) {
		return nodeapi.Settings{}, fmt.Errorf("%s reports no settings for its VF %d", link.Attrs().Name, index)
	}
	info := link.Attrs().Vfs[index]
	have := nodeapi.Settings{
		VLAN: info.Vlan, QoS: info.Qos, AllowSpoofing: !info.Spoofchk,
		// A driver with no notion of trust reports -1.
		Trust:     info.Trust == 1,
		LinkState: nodeapi.LinkState(info.LinkState),
		MinTxRate: int(info.MinTxRate), MaxTxRate: int(info.MaxTxRate),
	}
	if slices.ContainsFunc(info.Mac, func(b byte) bool { return b != 0 }) {
		have.MAC = info.Mac.String()
	}
	return have, nil
}

// change names each setting by its key in the CNI configuration.
func (h Host) change(link netlink.Link, vf int, have, want nodeapi.Settings) error {
	// The address of all zeros takes a VF's address away.
	mac := make(net.HardwareAddr, 6)
	if want.MAC != "" {
		var err error
		if mac, err = net.ParseMAC(want.MAC); err != nil {
			return err
		}
	}
	protocol := netlink.VLAN_PROTOCOL_8021Q
	if want.ServiceTag {
		protocol = netlink.VLAN_PROTOCOL_8021AD
	}
	for _, step := range []struct {
		keys    string
		differs bool
		apply   func() error
	}{
		{"vlan, vlanQoS and vlanProto", have.VLAN != want.VLAN || have.QoS != want.QoS, func() error {
			return h.Links.LinkSetVfVlanQosProto(link, vf, want.VLAN, want.QoS, int(protocol))
		}},
		{"spoofchk", have.AllowSpoofing != want.AllowSpoofing, func() error {
			return h.Links.LinkSetVfSpoofchk(link, vf, !want.AllowSpoofing)
		}},
		{"trust", have.Trust != want.Trust, func() error { return h.Links.LinkSetVfTrust(link, vf, want.Trust) }},
		{"mac", have.MAC != want.MAC, func() error { return h.Links.LinkSetVfHardwareAddr(link, vf, mac) }},
		{"link_state", have.LinkState != want.LinkState, func() error {
			return h.Links.LinkSetVfState(link, vf, uint32(want.LinkState))
		}},
		{"min_tx_rate and max_tx_rate", have.MinTxRate != want.MinTxRate || have.MaxTxRate != want.MaxTxRate, func() error {
			return h.Links.LinkSetVfRate(link, vf, want.MinTxRate, want.MaxTxRate)
		}},
	} {
		if !step.differs {
			continue
		}
		if err := step.apply(); err != nil {
			return fmt.Errorf("the PF's driver refused to set %s: %w", step.keys, err)
		}
	}
	return nil
}
