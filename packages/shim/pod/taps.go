package pod

import (
	"fmt"
	"net"
	"os"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
)

// openTaps adds the devices of the pod's software networks to those of mirrorLinks. It returns all that are open, even with an error.
func (p *Pod) openTaps(taps []vmm.Tap) ([]vmm.Tap, error) {
	if len(p.grant.Taps) == 0 {
		return taps, nil
	}
	err := p.stage("taps", func() error {
		if count := len(taps) + len(p.grant.Taps); count > vmm.MaxTaps {
			return fmt.Errorf("a pod can have %d links besides its VFs, and this one has %d", vmm.MaxTaps, count)
		}
		for _, device := range p.grant.Taps {
			if err := p.found.CheckMAC(device.Interface); err != nil {
				return err
			}
			mac, err := net.ParseMAC(device.Interface.MAC)
			if err != nil {
				return err
			}
			file, err := os.OpenFile(device.Tap, os.O_RDWR, 0)
			if err != nil {
				return fmt.Errorf("the device of %s: %w", device.Interface.Name, err)
			}
			taps = append(taps, vmm.Tap{File: file, MAC: mac})
		}
		return nil
	})
	return taps, err
}

// guestTaps describes what openTaps has added.
func guestTaps(taps []nodeapi.Device, found links.Found) (devices []agentapi.Device) {
	for i, tap := range taps {
		devices = append(devices, agentapi.Device{Address: vmm.TapAddress(len(found.Links) + i), Driver: "virtio_net", Interface: found.Adjust(tap.Interface)})
	}
	return devices
}
