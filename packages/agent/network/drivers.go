package network

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

const pciDevices = "/sys/bus/pci/devices"

// LoadDrivers starts each device. It does modprobe's work, to spare the start a program.
func LoadDrivers(network agentapi.Network) ([]agentapi.DeviceNode, error) {
	for _, address := range network.Unbound {
		if err := os.WriteFile(path.Join(pciDevices, address, "driver/unbind"), []byte(address), 0); err != nil {
			return nil, err
		}
	}
	// Before the modules, or a driver among them would take them.
	nodes, err := handOver(network.HandedOver, network.AssumeReset)
	if err != nil {
		return nil, err
	}
	for _, module := range network.Modules {
		if err := loadNamed(module); err != nil {
			return nil, fmt.Errorf("kernel_modules: %w", err)
		}
	}
	for _, device := range network.Devices {
		if slices.Contains(network.Unbound, device.Address) {
			if err := os.WriteFile("/sys/bus/pci/drivers_probe", []byte(device.Address), 0); err != nil {
				return nil, err
			}
		}
		if err := startDevice(path.Join(pciDevices, device.Address), device.Driver); err != nil {
			return nil, fmt.Errorf("%s: %w", device.Interface.Name, err)
		}
		if device.Standby != "" {
			if err := loadBonding(); err != nil {
				return nil, err
			}
		}
	}
	return nodes, nil
}

// safeToCopy are the drivers that draw nothing unique as they load. mlx5_core draws its owner's id.
var safeToCopy = []string{"igbvf.ko", "ixgbevf.ko", "iavf.ko", "virtio_net.ko"}

// LoadDriversAhead loads the drivers of devices that a template's copies may get.
// If one fails, so will LoadDrivers, and say why.
func LoadDriversAhead(aliases []string) {
	for _, alias := range aliases {
		if modules, err := modulesFor(moduleFolder(), alias); err == nil && slices.Contains(safeToCopy, driverOf(modules)) {
			_ = loadAll(modules, "")
		}
	}
}

// find is for a guest that comes from a template, and so booted without its devices.
func find(device string) error {
	if exists(device) {
		return nil
	}
	return os.WriteFile("/sys/bus/pci/rescan", []byte("1"), 0)
}

func startDevice(device, driver string) error {
	if err := find(device); err != nil {
		return err
	}
	if driver != "" {
		return loadNamed(driver)
	}
	if exists(path.Join(device, "driver")) {
		return nil
	}
	alias, err := os.ReadFile(path.Join(device, "modalias"))
	if err != nil {
		return fmt.Errorf("finding the device: %w", err)
	}
	modules, err := modulesFor(moduleFolder(), strings.TrimSpace(string(alias)))
	if err == nil {
		err = loadAll(modules, "")
	}
	// A driver whose probe fails still loads.
	if err == nil && !exists(path.Join(device, "driver")) {
		return fmt.Errorf("%s could not start the device", driverOf(modules))
	}
	return err
}

func exists(file string) bool { return unix.Access(file, unix.F_OK) == nil }

func driverOf(modules []string) string { return path.Base(modules[len(modules)-1]) }
