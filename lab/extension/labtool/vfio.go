package main

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"fastiov/lab/internal/vfio"
)

// openVFs prepares each VF's group as QEMU would, opens all the devices at once, and then closes them at once.
func openVFs(addresses []string) error {
	groups := make([]vfio.Group, len(addresses))
	for i, address := range addresses {
		var err error
		if groups[i], err = vfio.OpenGroup(address); err != nil {
			return fmt.Errorf("%s: %w", address, err)
		}
	}
	devices := make([]*os.File, len(addresses))
	var opens, closes errgroup.Group
	for i, group := range groups {
		opens.Go(func() (err error) {
			devices[i], err = group.Device()
			return err
		})
	}
	if err := opens.Wait(); err != nil {
		return err
	}
	for _, device := range devices {
		closes.Go(device.Close)
	}
	return closes.Wait()
}

// driveVF opens a VF, and takes each step in turn.
func driveVF(address string, steps []string) error {
	const configuration, command, cacheLineSize, memoryAndMaster = 7 << 40, 4, 12, 6
	device, err := vfio.Open(address)
	for _, step := range steps {
		if err != nil {
			break
		}
		switch step {
		case "reset":
			err = vfio.Reset(device)
		case "enable":
			_, err = device.WriteAt([]byte{memoryAndMaster, 0}, configuration+command)
		case "configure":
			_, err = device.WriteAt([]byte{16}, configuration+cacheLineSize)
		case "read":
			_, err = device.ReadAt(make([]byte, 4), 0)
		case "map", "load":
			var registers []byte
			if registers, err = unix.Mmap(int(device.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED); err == nil && step == "load" {
				atomic.LoadUint32((*uint32)(unsafe.Pointer(&registers[0])))
			}
		default:
			err = fmt.Errorf("there is no step %q; accepted: reset, enable, configure, read, map, load", step)
		}
	}
	return err
}
