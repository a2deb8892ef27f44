// Package devicetest is a machine for tests: its sysfs, and PFs that answer netlink as igb does.
package devicetest

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"fastiov/packages/internal/device"
)

const pci = "/sys/bus/pci/devices/"

// Machine has KVM, an IOMMU and fastiovd. It is safe for concurrent use.
type Machine struct {
	// BeforeWrite and BeforeSet, if set, run unlocked before each write to sysfs and each change to a VF.
	// An error is the kernel's answer.
	BeforeWrite func(path, value string) error
	BeforeSet   func(address, setting string) error

	mu sync.Mutex
	// files holds the text of each file, and the target of each link.
	files  map[string]string
	pfs    []*pf
	held   map[string]bool
	writes []string
	// created counts the mediated devices ever made.
	created int
}

// New returns a machine with no PF, and NUMA nodes of these sizes.
func New(nodeBytes ...int64) *Machine {
	m := &Machine{held: map[string]bool{}, files: map[string]string{
		"/sys/class/misc/kvm": "", "/sys/class/iommu/dmar0": "",
		"/proc/interrupts":               "  9:  0  0  IR-IO-APIC  9-fasteoi  acpi",
		"/sys/kernel/mm/fastiovd/paused": "0", "/sys/kernel/mm/fastiovd/forget": "",
		"/sys/bus/pci/drivers/vfio-pci/bind": "", "/sys/devices/system/node/online": "",
	}}
	for node, bytes := range nodeBytes {
		m.files[fmt.Sprintf("/sys/devices/system/node/node%d/meminfo", node)] = fmt.Sprintf("Node %d MemTotal: %8d kB\nNode %[1]d MemFree: 1 kB", node, bytes>>10)
		m.files[HugePagesFile(node, "nr")], m.files[HugePagesFile(node, "free")] = "0", "0"
	}
	return m
}

// HugePagesFile is the path of a node's "nr" or "free" count.
func HugePagesFile(node int, count string) string {
	return fmt.Sprintf("/sys/devices/system/node/node%d/hugepages/hugepages-2048kB/%s_hugepages", node, count)
}

// Host is the machine, for the code under test.
func (m *Machine) Host() device.Host { return device.Host{Files: m, Links: m} }

// Set makes or changes a file, as the kernel would.
func (m *Machine) Set(name, text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[name] = text
}

// Remove deletes a file or a folder.
func (m *Machine) Remove(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(name)
}

func (m *Machine) remove(name string) {
	maps.DeleteFunc(m.files, func(file, _ string) bool { return file == name || strings.HasPrefix(file, name+"/") })
}

// Hold has a process open, or close, a VF's VFIO group.
func (m *Machine) Hold(address string, held bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held["/dev/vfio/"+path.Base(m.files[pci+address+"/iommu_group"]+m.files[mediated+address+"/iommu_group"])] = held
}

// Writes returns the writes to sysfs since the last call, each as "path=value".
func (m *Machine) Writes() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	writes := m.writes
	m.writes = nil
	return writes
}

// Read implements device.Files.
func (m *Machine) Read(name string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text, found := m.files[name]
	if !found {
		return "", &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return text, nil
}

// Readlink implements device.Files.
func (m *Machine) Readlink(name string) (string, error) { return m.Read(name) }

// List implements device.Files.
func (m *Machine) List(folder string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	names, prefix := map[string]bool{}, path.Clean(folder)+"/"
	for file := range m.files {
		if rest, found := strings.CutPrefix(file, prefix); found {
			name, _, _ := strings.Cut(rest, "/")
			names[name] = true
		}
	}
	if len(names) == 0 {
		return nil, &fs.PathError{Op: "open", Path: folder, Err: syscall.ENOENT}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// Probe implements device.Files.
func (m *Machine) Probe(name string) error {
	_, err := m.Read(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && m.held[name] {
		return syscall.EBUSY
	}
	return err
}

// Write implements device.Files.
func (m *Machine) Write(name, value string) error {
	if _, err := m.Read(name); err != nil {
		return err
	}
	if m.BeforeWrite != nil {
		if err := m.BeforeWrite(name, value); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writes = append(m.writes, name+"="+value)
	folder, file := path.Split(name)
	number, _ := strconv.Atoi(value)
	switch file {
	case "sriov_numvfs":
		return m.setVFs(path.Base(folder), number)
	case "create":
		return m.createMediated(folder, value)
	case "remove":
		return m.removeMediated(path.Base(folder))
	case "bind":
		if m.files[pci+value+"/driver"] != "" || m.files[pci+value+"/driver_override"] != "vfio-pci" {
			return syscall.ENODEV
		}
		m.files[pci+value+"/driver"] = "../../../bus/pci/drivers/vfio-pci"
		m.files[pci+value+"/reset_when_idle"] = "0"
		m.files["/dev/vfio/"+path.Base(m.files[pci+value+"/iommu_group"])] = ""
		return nil
	case "unbind":
		m.remove(pci + value + "/driver")
		return nil
	case "nr_hugepages":
		if most, err := strconv.Atoi(m.files[folder+"most"]); err == nil {
			value = strconv.Itoa(min(number, most))
		}
		if step, err := strconv.Atoi(m.files[folder+"step"]); err == nil {
			before, _ := strconv.Atoi(m.files[name])
			value = strconv.Itoa(min(number, before+step))
		}
		m.files[folder+"free_hugepages"] = value
	}
	m.files[name] = value
	return nil
}

// Fragment leaves a node no more than so many huge pages to give.
func (m *Machine) Fragment(node, pages int) {
	m.Set(path.Dir(HugePagesFile(node, "nr"))+"/most", strconv.Itoa(pages))
}

// Interrupt has a signal end each growth of a node's pool after so many pages.
func (m *Machine) Interrupt(node, pages int) {
	m.Set(path.Dir(HugePagesFile(node, "nr"))+"/step", strconv.Itoa(pages))
}
