package network

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// handOver binds devices to vfio-pci, and returns the nodes by which a process drives them.
// The guest has no IOMMU. The host's confines each device to this guest.
func handOver(addresses []string) (nodes []agentapi.DeviceNode, _ error) {
	if len(addresses) == 0 {
		return nil, nil
	}
	if err := errors.Join(loadNamed("vfio enable_unsafe_noiommu_mode=1"), loadNamed("vfio_pci")); err != nil {
		return nil, err
	}
	for _, address := range addresses {
		device := path.Join(pciDevices, address)
		err := find(device)
		if err == nil {
			err = os.WriteFile(path.Join(device, "driver_override"), []byte("vfio-pci"), 0)
		}
		if err == nil {
			err = os.WriteFile("/sys/bus/pci/drivers/vfio-pci/bind", []byte(address), 0)
		}
		if err != nil {
			return nil, fmt.Errorf("giving %s to vfio-pci: %w", address, err)
		}
	}
	entries, err := os.ReadDir("/dev/vfio")
	for _, entry := range entries {
		var node unix.Stat_t
		if name := path.Join("/dev/vfio", entry.Name()); unix.Stat(name, &node) == nil && !entry.IsDir() {
			nodes = append(nodes, agentapi.DeviceNode{Path: name, Major: int64(unix.Major(node.Rdev)), Minor: int64(unix.Minor(node.Rdev))})
		}
	}
	return nodes, err
}
