package main

import (
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// From linux/vfio.h.
const (
	setIOMMU          = 0x3b66
	groupSetContainer = 0x3b68
	groupGetDevice    = 0x3b6a
	type1IOMMU        = 3
)

// openVFs prepares each VF's group as QEMU would, opens all the devices at once, and then closes them at once.
func openVFs(addresses []string) error {
	groups := make([]int, len(addresses))
	for i, address := range addresses {
		var err error
		if groups[i], err = openGroup(address); err != nil {
			return fmt.Errorf("%s: %w", address, err)
		}
	}
	devices := make([]int, len(addresses))
	var opens, closes errgroup.Group
	for i, address := range addresses {
		name := append([]byte(address), 0)
		opens.Go(func() error {
			device, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(groups[i]), groupGetDevice, uintptr(unsafe.Pointer(&name[0])))
			if errno != 0 {
				return fmt.Errorf("opening %s: %w", address, errno)
			}
			devices[i] = int(device)
			return nil
		})
	}
	if err := opens.Wait(); err != nil {
		return err
	}
	for _, device := range devices {
		closes.Go(func() error { return unix.Close(device) })
	}
	return closes.Wait()
}

func openGroup(address string) (int, error) {
	link, err := os.Readlink(filepath.Join("/sys/bus/pci/devices", address, "iommu_group"))
	if err != nil {
		return 0, err
	}
	group, err := unix.Open(filepath.Join("/dev/vfio", filepath.Base(link)), unix.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	container, err := unix.Open("/dev/vfio/vfio", unix.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.IoctlSetPointerInt(group, groupSetContainer, container); err != nil {
		return 0, err
	}
	return group, unix.IoctlSetInt(container, setIOMMU, type1IOMMU)
}
