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

// safeToCopy are the drivers that draw nothing unique as they load. mlx5_core draws its owner's id.
var safeToCopy = []string{"igbvf.ko", "ixgbevf.ko", "iavf.ko"}

// LoadDriversAhead loads the drivers of devices that a template's copies may get.
// If one fails, so will LoadDrivers, and say why.
func LoadDriversAhead(aliases []string) {
	for _, alias := range aliases {
		if modules, err := findModules(alias); err == nil && slices.Contains(safeToCopy, driverOf(modules)) {
			_ = loadAll(modules)
		}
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
	modules, err := findModules(strings.TrimSpace(string(alias)))
	if err == nil {
		err = loadAll(modules)
	}
	// A driver whose probe fails still loads.
	if err == nil && !exists(path.Join(device, "driver")) {
		return fmt.Errorf("%s could not start the device", driverOf(modules))
	}
	return err
}

func exists(file string) bool { return unix.Access(file, unix.F_OK) == nil }

func driverOf(modules []string) string { return path.Base(modules[len(modules)-1]) }

// findModules is modulesFor in the running kernel's folder, with whole paths.
func findModules(alias string) ([]string, error) {
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return nil, err
	}
	folder := path.Join("/usr/lib/modules", unix.ByteSliceToString(kernel.Release[:]))
	modules, err := modulesFor(folder, alias)
	for i, module := range modules {
		modules[i] = path.Join(folder, module)
	}
	return modules, err
}

func loadAll(modules []string) error {
	for _, module := range modules {
		if err := load(module); err != nil {
			return fmt.Errorf("loading %s: %w", path.Base(module), err)
		}
	}
	return nil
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
