package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"fastiov/packages/internal/config"
)

// Port is a physical Ethernet port.
type Port struct {
	Name, MAC, PCIAddress string
	OtherNames            []string
}

func (p Port) isCalled(name string) bool {
	return name == p.Name || name == p.MAC || name == p.PCIAddress || slices.Contains(p.OtherNames, name)
}

// CheckPorts fails if the node lacks a port of the management network.
func (s System) CheckPorts(m config.Management) error {
	if len(m.Ports) == 0 {
		return nil
	}
	ports, err := s.Ports()
	if err != nil {
		return fmt.Errorf("listing the node's ports: %w", err)
	}
	var accepted []string
	for _, port := range ports {
		accepted = append(accepted, fmt.Sprintf("%s (%s, %s)", port.Name, port.MAC, cmp.Or(port.PCIAddress, "not PCI")))
	}
	for _, name := range m.Ports {
		if !slices.ContainsFunc(ports, func(port Port) bool { return port.isCalled(name) }) {
			return fmt.Errorf("management.ports: this node has no port %q; accepted: %s", name, strings.Join(accepted, ", "))
		}
	}
	return nil
}

// presentPorts returns the interface names of those management ports that the node has.
func (s System) presentPorts(m config.Management) (names []string) {
	ports, _ := s.Ports() // A port that can't be listed counts as missing.
	for _, port := range ports {
		if slices.ContainsFunc(m.Ports, port.isCalled) {
			names = append(names, port.Name)
		}
	}
	return names
}
