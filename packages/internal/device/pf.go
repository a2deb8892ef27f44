package device

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
)

const (
	pciDevices = "/sys/bus/pci/devices/"
	vfioDriver = "vfio-pci"
	// AnyNode is the NUMA node of a device whose firmware names none.
	AnyNode = -1
)

// PF is a network adapter's physical function that offers SR-IOV.
type PF struct {
	Address string
	// Interface is "" until a driver has taken the PF.
	Interface string
	TotalVFs  int
	NumVFs    int
}

// PFs lists the SR-IOV Ethernet adapters, by address.
func (h Host) PFs() []PF {
	var pfs []PF
	for _, address := range h.entries(pciDevices) {
		total, err := h.number(pciDevices + address + "/sriov_totalvfs")
		if err != nil || total == 0 {
			continue
		}
		// GPUs and disks offer SR-IOV too.
		if class, _ := h.Files.Read(pciDevices + address + "/class"); !strings.HasPrefix(class, "0x0200") {
			continue
		}
		count, _ := h.number(pciDevices + address + "/sriov_numvfs")
		name, _, _ := h.uplink(address)
		pfs = append(pfs, PF{Address: address, Interface: name, TotalVFs: total, NumVFs: count})
	}
	return pfs
}

// uplink finds a PF's interface afresh, since its name can change. Of several, it is the oldest:
// the others are the representors of VFs.
func (h Host) uplink(pf string) (name string, link netlink.Link, err error) {
	folder, oldest := pciDevices+pf+"/net/", 0
	for _, candidate := range h.entries(folder) {
		if index, err := h.number(folder + candidate + "/ifindex"); err == nil && (name == "" || index < oldest) {
			name, oldest = candidate, index
		}
	}
	if name == "" {
		return "", nil, fmt.Errorf("PF %s has no network interface: its driver is not loaded", pf)
	}
	return name, &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: oldest}}, nil
}

// IsNIC is for a mediated device's parent, which may be anything.
func (h Host) IsNIC(pf PF) bool { return len(h.entries(pciDevices+pf.Address+"/net")) > 0 }

// CheckLink fails if a PF can carry no traffic. It takes none of the kernel's network locks.
func (h Host) CheckLink(pf string) error {
	name, _, err := h.uplink(pf)
	if err != nil {
		return err
	}
	state, err := h.Files.Read(pciDevices + pf + "/net/" + name + "/operstate")
	if err == nil && state != "up" && state != "unknown" {
		err = fmt.Errorf("PF %s (%s) has no link", name, pf)
	}
	return err
}

// Raise sets a PF up. A VF's driver can't start without its PF's answers.
func (h Host) Raise(pf PF) error {
	name, link, err := h.uplink(pf.Address)
	if err != nil {
		return err
	}
	if err := h.Links.LinkSetUp(link); err != nil {
		return fmt.Errorf("raising %s: %w", name, err)
	}
	return nil
}

// SetVFs destroys a PF's VFs, and creates count new ones that no driver takes.
func (h Host) SetVFs(pf PF, count int) error {
	folder := pciDevices + pf.Address
	err := h.Files.Write(folder+"/sriov_drivers_autoprobe", "0")
	if err == nil && pf.NumVFs > 0 {
		err = h.Files.Write(folder+"/sriov_numvfs", "0")
	}
	if err == nil && count > 0 {
		err = h.Files.Write(folder+"/sriov_numvfs", strconv.Itoa(count))
	}
	if err != nil {
		return fmt.Errorf(`creating %d VFs: %w; the kernel's log has the cause: enable "SR-IOV", "ARI" and "Above 4G Decoding" in the firmware`, count, err)
	}
	return nil
}

// BindVFs lists a PF's VFs, and hands to vfio-pci, with default settings, those that it does not
// have yet. The others may be in use, and are not touched. A VF that can't serve has a Fault.
func (h Host) BindVFs(pf PF) []VF {
	node := h.numaNodeOf(pciDevices + pf.Address)
	var vfs []VF
	// Reading one VF's settings reads those of all its siblings, so it is done once.
	var link netlink.Link
	for index := 0; ; index++ {
		address := h.target(fmt.Sprintf("%s%s/virtfn%d", pciDevices, pf.Address, index))
		if address == "" {
			return vfs
		}
		vf := VF{Address: address, PF: pf.Address, Index: index, NUMANode: node, Group: h.target(pciDevices + address + "/iommu_group")}
		err := h.checkIsolated(vf)
		if err == nil && h.driver(address) != vfioDriver {
			if link == nil {
				link, err = h.readPF(pf.Address)
			}
			if err == nil {
				err = h.restore(link, index)
			}
			if err == nil {
				err = h.bind(address)
			}
		}
		if err != nil {
			vf.Fault = err.Error()
		}
		vfs = append(vfs, vf)
	}
}

func (h Host) numaNodeOf(deviceFolder string) int {
	node, err := h.number(deviceFolder + "/numa_node")
	if err != nil {
		return AnyNode
	}
	return node
}

func (h Host) driver(address string) string { return h.target(pciDevices + address + "/driver") }

func (h Host) checkIsolated(vf VF) error {
	if vf.Group == "" {
		return errors.New("it is in no IOMMU group")
	}
	members, err := h.Files.List("/sys/kernel/iommu_groups/" + vf.Group + "/devices")
	if err == nil && len(members) > 1 {
		err = fmt.Errorf(`it shares IOMMU group %s with %d other devices: enable "ACS" in the firmware, or move the adapter to a slot that has it`,
			vf.Group, len(members)-1)
	}
	return err
}

func (h Host) bind(address string) error {
	err := h.Files.Write(pciDevices+address+"/driver_override", vfioDriver)
	if err == nil && h.driver(address) != "" {
		err = h.Files.Write(pciDevices+address+"/driver/unbind", address)
	}
	if err == nil {
		// Unlike drivers_probe, this reports a probe that fails.
		err = h.Files.Write("/sys/bus/pci/drivers/"+vfioDriver+"/bind", address)
	}
	if err != nil {
		return fmt.Errorf("binding it to %s: %w", vfioDriver, err)
	}
	return nil
}

// ResetWhenIdle has the kernel reset a bound VF whenever it has no user, so that its next open need not.
func (h Host) ResetWhenIdle(vf VF, on bool) error {
	file, want := pciDevices+vf.Address+"/reset_when_idle", map[bool]string{false: "0", true: "1"}[on]
	have, err := h.Files.Read(file)
	if err == nil && have != want {
		err = h.Files.Write(file, want)
	}
	return err
}

// AnyHeld reports whether a process has one of a PF's VFs open. See Function.Held for when it may be asked.
func (h Host) AnyHeld(pf PF) bool {
	for index := range pf.NumVFs {
		address := h.target(fmt.Sprintf("%s%s/virtfn%d", pciDevices, pf.Address, index))
		if h.Function(VF{Group: h.target(pciDevices + address + "/iommu_group")}).Held() {
			return true
		}
	}
	return false
}
