package device

import "strings"

// Identity is what a VF can be selected by.
type Identity struct {
	VF
	// Vendor and Device are four hexadecimal digits.
	Vendor, Device string
	PFName         string
	// Drivers are the one that has the VF here, and those that may have it in a guest.
	Drivers []string
}

// guestDrivers has the names of a VF's driver, by its PF's.
var guestDrivers = map[string][]string{
	"igb": {"igbvf"}, "ixgbe": {"ixgbevf"}, "i40e": {"iavf", "i40evf"}, "ice": {"iavf"}, "mlx5_core": {"mlx5_core"},
}

// Identify leaves empty what it can't read.
func (h Host) Identify(vf VF) Identity {
	id := func(file string) string {
		text, _ := h.Files.Read(pciDevices + vf.Address + "/" + file)
		return strings.TrimPrefix(text, "0x")
	}
	name, _, _ := h.uplink(vf.PF)
	return Identity{vf, id("vendor"), id("device"), name, append([]string{vfioDriver}, guestDrivers[h.driver(vf.PF)]...)}
}
