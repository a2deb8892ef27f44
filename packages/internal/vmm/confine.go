//go:build !unconfined

package vmm

import (
	"os"
	"path/filepath"
	"slices"

	"fastiov/packages/internal/jail"
	"fastiov/packages/internal/spelling"
)

// jail leaves QEMU its own files, KVM, and the IOMMU groups of its devices.
func (c Config) jail(user uint32) (*jail.Jail, error) {
	j := &jail.Jail{
		User: user, Folder: filepath.Dir(qemuProgram), Devices: []string{"/dev/urandom", "/dev/kvm"},
		Links: map[string]string{}, Network: c.NetworkNamespace, OwnCores: c.CoreScheduling,
	}
	for _, address := range c.Devices {
		// All that QEMU wants of sysfs is the number at the end of this link.
		link := sysfsFolder(address) + "/iommu_group"
		group, err := os.Readlink(link)
		if err != nil {
			return nil, err
		}
		if j.Links[link] = group; spelling.IsUUID(address) {
			// And of a mediated device, that it is one.
			j.Links[sysfsFolder(address)+"/subsystem"] = mediatedBus
		}
		j.Devices = append(j.Devices, "/dev/vfio/vfio", "/dev/vfio/"+filepath.Base(group))
	}
	slices.Sort(j.Devices)
	j.Devices = slices.Compact(j.Devices)
	return j, nil
}
