package network

import (
	"errors"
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
func LoadDrivers(network agentapi.Network) error {
	for _, device := range network.Devices {
		if err := startDevice(path.Join(pciDevices, device.Address)); err != nil {
			return fmt.Errorf("%s: %w", device.Interface.Name, err)
		}
	}
	return nil
}

// LoadDriversAhead loads the drivers of devices that may come. If one fails, so will LoadDrivers, and say why.
func LoadDriversAhead(aliases []string) {
	for _, alias := range aliases {
		_, _ = loadDriver(alias)
	}
}

func startDevice(device string) error {
	// A guest that comes from a template booted without its devices.
	if !exists(device) {
		if err := os.WriteFile("/sys/bus/pci/rescan", []byte("1"), 0); err != nil {
			return err
		}
	}
	if exists(path.Join(device, "driver")) {
		return nil
	}
	alias, err := os.ReadFile(path.Join(device, "modalias"))
	if err != nil {
		return fmt.Errorf("finding the device: %w", err)
	}
	driver, err := loadDriver(strings.TrimSpace(string(alias)))
	// A driver whose probe fails still loads.
	if err == nil && !exists(path.Join(device, "driver")) {
		return fmt.Errorf("%s could not start the device", driver)
	}
	return err
}

func exists(file string) bool { return unix.Access(file, unix.F_OK) == nil }

// loadDriver returns the name of the module that drives a kind of device.
func loadDriver(alias string) (string, error) {
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return "", err
	}
	folder := path.Join("/usr/lib/modules", unix.ByteSliceToString(kernel.Release[:]))
	modules, err := modulesFor(folder, alias)
	if err != nil {
		return "", err
	}
	for _, module := range modules {
		if err := load(path.Join(folder, module)); err != nil {
			return "", fmt.Errorf("loading %s: %w", path.Base(module), err)
		}
	}
	return path.Base(modules[len(modules)-1]), nil
}

// modulesFor returns the files that drive a device, in the order in which they load.
func modulesFor(folder, deviceAlias string) ([]string, error) {
	aliases, err := os.ReadFile(path.Join(folder, "modules.alias"))
	if err != nil {
		return nil, err
	}
	dependencies, err := os.ReadFile(path.Join(folder, "modules.dep"))
	if err != nil {
		return nil, err
	}
	driver := ""
	for line := range strings.Lines(string(aliases)) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "alias" {
			if matches, _ := path.Match(words[1], deviceAlias); matches {
				driver = words[2]
				break
			}
		}
	}
	for line := range strings.Lines(string(dependencies)) {
		file, needs, _ := strings.Cut(line, ":")
		if strings.ReplaceAll(path.Base(file), "-", "_") == driver+".ko" {
			modules := append([]string{file}, strings.Fields(needs)...)
			slices.Reverse(modules)
			return modules, nil
		}
	}
	return nil, fmt.Errorf("the guest has no driver for %s", deviceAlias)
}

func load(module string) error {
	file, err := os.Open(module)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.FinitModule(int(file.Fd()), "", 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
