package network

import (
	"errors"
	"fmt"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// LoadVFIO loads the modules by which containers drive devices.
var LoadVFIO = sync.OnceValue(func() error {
	return errors.Join(loadNamed("vfio enable_unsafe_noiommu_mode=1"), loadNamed("vfio_pci"))
})

// handOver binds devices to vfio-pci, and returns the nodes by which a process drives them.
// The guest has no IOMMU. The host's confines each device to this guest.
func handOver(addresses []string, assumeReset bool) (nodes []agentapi.DeviceNode, _ error) {
	if len(addresses) == 0 {
		return nil, nil
	}
	if err := LoadVFIO(); err != nil {
		return nil, err
	}
	if assumeReset {
		const parameter = "/sys/module/vfio_pci/parameters/assume_reset"
		if err := os.WriteFile(parameter, []byte("1"), 0); err != nil {
			return nil, err
		}
		// It would be untrue of a device that a container binds again.
		defer os.WriteFile(parameter, []byte("0"), 0) //nolint:errcheck // It has just taken a write.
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
