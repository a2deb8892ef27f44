package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/nodeapi"
)

// danFile lists a sandbox's "directly attachable network" for upstream Kata, which then ignores the pod's namespace.
type danFile struct {
	Netns   string      `json:"netns"`
	Devices []danDevice `json:"devices"`
}

type danDevice struct {
	Name     string `json:"name"`
	GuestMAC string `json:"guest_mac"`
	Device   struct {
		Type    string `json:"type"`
		Address string `json:"pci_device_id"`
	} `json:"device"`
	Network struct {
		Interface struct {
			Addresses []netip.Prefix `json:"ip_addresses"`
			MTU       int            `json:"mtu"`
		} `json:"interface"`
		Routes     []danRoute `json:"routes"`
		Neighbours []struct{} `json:"neighbors"`
	} `json:"network_info"`
}

type danRoute struct {
	Destination netip.Prefix `json:"dest"`
	Gateway     netip.Addr   `json:"gateway"`
	Scope       *int         `json:"scope,omitempty"`
}

func (c *call) addToDAN(netns string, vf nodeapi.Device) error {
	const usualMTU = 1500
	device := danDevice{Name: vf.Interface.Name, GuestMAC: vf.Interface.MAC}
	device.Device.Type, device.Device.Address = "vfio", vf.Address
	network := &device.Network
	network.Interface.Addresses, network.Interface.MTU = vf.Interface.Addresses, cmp.Or(vf.Interface.MTU, usualMTU)
	network.Routes, network.Neighbours = []danRoute{}, []struct{}{}
	for _, route := range vf.Interface.Routes {
		if route.MTU+route.AdvMSS+route.Priority+route.Table != 0 {
			return fmt.Errorf("dan: Kata's file has no place for the mtu, advmss, priority or table of the route to %s", route.Destination)
		}
		network.Routes = append(network.Routes, danRoute{route.Destination, route.Gateway, route.Scope})
	}
	return c.changeDAN(c.args.ContainerID, func(file *danFile) { file.Netns, file.Devices = netns, append(file.Devices, device) })
}

// removeFromDAN takes any attachment, as the network may have lost its key since the ADD.
func (c *call) removeFromDAN(attachment nodeapi.Attachment) error {
	if nodeapi.CheckID(attachment.SandboxID) != nil {
		return nil
	}
	return c.changeDAN(attachment.SandboxID, func(file *danFile) {
		file.Devices = slices.DeleteFunc(file.Devices, func(device danDevice) bool { return device.Name == attachment.IfName })
	})
}

// changeDAN needs no lock: a runtime makes one sandbox's calls in turn.
func (c *call) changeDAN(sandboxID string, change func(*danFile)) error {
	path := filepath.Join(c.DANFolder, sandboxID+".json")
	text, err := os.ReadFile(path)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent {
		return err
	}
	var file danFile
	// One that is damaged lists nothing, and so can still be removed.
	_ = json.Unmarshal(text, &file)
	switch change(&file); {
	case len(file.Devices) > 0:
	case absent:
		return nil
	default:
		return os.Remove(path)
	}
	text, err = json.Marshal(file)
	if err = errors.Join(err, os.MkdirAll(c.DANFolder, 0o750)); err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}
