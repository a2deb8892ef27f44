package device

import (
	"errors"
	"slices"
	"strings"
)

// CheckKVM says why the node can't run guests, if it can't.
func (h Host) CheckKVM() error {
	if slices.Contains(h.entries("/sys/class/misc"), "kvm") {
		return nil
	}
	const setting = `enable "Intel Virtualization Technology (VT-x)" or "SVM Mode" in the firmware`
	cpus, _ := h.Files.Read("/proc/cpuinfo")
	if words := strings.Fields(cpus); slices.Contains(words, "vmx") || slices.Contains(words, "svm") {
		return errors.New("kvm_intel or kvm_amd did not load, and the kernel's log says why: if it is disabled by the BIOS, " + setting)
	}
	return errors.New("the CPU offers no virtualisation: " + setting + ", or nested virtualisation if this is a VM")
}

// CheckIOMMU says why nothing confines a device's DMA, if nothing does.
func (h Host) CheckIOMMU() error {
	if len(h.entries("/sys/class/iommu")) > 0 {
		return nil
	}
	if tables := h.entries("/sys/firmware/acpi/tables"); slices.Contains(tables, "DMAR") || slices.Contains(tables, "IVRS") {
		return errors.New("the firmware describes an IOMMU, but the kernel does not use it: " +
			"look for DMAR or AMD-Vi in the kernel's log, and for iommu=off on its command line")
	}
	return errors.New(`there is no IOMMU: enable "Intel VT-d" or "AMD-Vi (IOMMU)" in the firmware`)
}

// CheckInterruptRemapping fails if a guest's device could forge the host's interrupts.
func (h Host) CheckInterruptRemapping() error {
	interrupts, err := h.Files.Read("/proc/interrupts")
	// With remapping, the name of each interrupt controller has this prefix, on Intel and AMD alike.
	if err == nil && !strings.Contains(interrupts, " IR-") {
		err = errors.New(`interrupts are not remapped: enable "Interrupt Remapping", beside "Intel VT-d" or "AMD-Vi (IOMMU)", in the firmware`)
	}
	return err
}

// Vulnerabilities returns the kernel's line on each flaw of this CPU, by the flaw's name.
func (h Host) Vulnerabilities() map[string]string {
	const folder = "/sys/devices/system/cpu/vulnerabilities/"
	states := map[string]string{}
	for _, name := range h.entries(folder) {
		if state, err := h.Files.Read(folder + name); err == nil && state != "Not affected" {
			states[name] = state
		}
	}
	return states
}

// ErrNoPF reports a node with nothing to make a pool from.
var ErrNoPF = errors.New(`no network adapter offers SR-IOV: fit one that does, and enable "SR-IOV" in the firmware and in the adapter's own settings`)
