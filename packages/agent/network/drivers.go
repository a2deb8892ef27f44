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

// LoadDrivers loads the module of each device. It does modprobe's work, to spare the start a program.
func LoadDrivers(network agentapi.Network) error {
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return err
	}
	folder := path.Join("/usr/lib/modules", unix.ByteSliceToString(kernel.Release[:]))
	for _, device := range network.Devices {
		alias, err := os.ReadFile(path.Join(pciDevices, device.Address, "modalias"))
		if err != nil {
			return fmt.Errorf("finding the device of %s: %w", device.Interface.Name, err)
		}
		modules, err := modulesFor(folder, strings.TrimSpace(string(alias)))
		if err != nil {
			return fmt.Errorf("%s: %w", device.Interface.Name, err)
		}
		for _, module := range modules {
			if err := load(path.Join(folder, module)); err != nil {
				return fmt.Errorf("loading %s: %w", path.Base(module), err)
			}
		}
		// A driver whose probe fails still loads.
		if _, err := os.Stat(path.Join(pciDevices, device.Address, "driver")); err != nil {
			return fmt.Errorf("%s could not start the device of %s", path.Base(modules[len(modules)-1]), device.Interface.Name)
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
