// Package vfio opens a device as a driver in user space does, on a node or in a guest.
package vfio

import (
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/vfio.h.
const (
	setIOMMU, groupSetContainer, groupGetDevice, deviceReset = 0x3b66, 0x3b68, 0x3b6a, 0x3b6f
	type1IOMMU, noIOMMU                                      = 3, 8
)

// Group is that of one device. It stays open until the process ends.
type Group struct {
	fd   int
	name string
}

// OpenGroup takes a PCI address or a UUID.
func OpenGroup(name string) (Group, error) {
	link, err := os.Readlink(filepath.Join("/sys/bus/pci/devices", name, "iommu_group"))
	if err != nil {
		link, err = os.Readlink(filepath.Join("/sys/bus/mdev/devices", name, "iommu_group"))
	}
	if err != nil {
		return Group{}, err
	}
	file, iommu := "/dev/vfio/"+filepath.Base(link), type1IOMMU
	if unix.Access(file, unix.F_OK) != nil {
		file, iommu = "/dev/vfio/noiommu-"+filepath.Base(link), noIOMMU
	}
	group, err := unix.Open(file, unix.O_RDWR, 0)
	if err != nil {
		return Group{}, fmt.Errorf("opening %s: %w", file, err)
	}
	container, err := unix.Open("/dev/vfio/vfio", unix.O_RDWR, 0)
	if err == nil {
		err = unix.IoctlSetPointerInt(group, groupSetContainer, container)
	}
	if err == nil {
		err = unix.IoctlSetInt(container, setIOMMU, iommu)
	}
	return Group{group, name}, err
}

// Device returns a file that begins with BAR 0.
func (g Group) Device() (*os.File, error) {
	name := append([]byte(g.name), 0)
	device, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(g.fd), groupGetDevice, uintptr(unsafe.Pointer(&name[0])))
	if errno != 0 {
		return nil, fmt.Errorf("opening %s: %w", g.name, errno)
	}
	return os.NewFile(device, g.name), nil
}

// Open is OpenGroup, and then Device.
func Open(name string) (*os.File, error) {
	group, err := OpenGroup(name)
	if err != nil {
		return nil, err
	}
	return group.Device()
}

// Reset asks for one.
func Reset(device *os.File) error { return unix.IoctlSetInt(int(device.Fd()), deviceReset, 0) }
