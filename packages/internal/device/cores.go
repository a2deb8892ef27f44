package device

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"fastiov/packages/internal/cpulist"
)

const cpuFolder = "/sys/devices/system/cpu/"

// Core is the SMT threads of one core, in order.
type Core struct {
	CPUs     []int
	NUMANode int
}

// CPUsOf lists all the threads of some cores.
func CPUsOf(cores []Core) (cpus []int) {
	for _, core := range cores {
		cpus = append(cpus, core.CPUs...)
	}
	return cpus
}

func (h Host) cpus(file string) []int {
	list, _ := h.Files.Read(cpuFolder + file) // It then names none.
	return cpulist.Parse(list)
}

// OnlineCPUs lists all that run.
func (h Host) OnlineCPUs() []int { return h.cpus("online") }

// Cores returns the whole cores that have any CPU of a list. Its error names a CPU that can't be set aside.
func (h Host) Cores(list string) (cores []Core, _ error) {
	for _, cpu := range cpulist.Parse(list) {
		if slices.Contains(CPUsOf(cores), cpu) {
			continue
		}
		folder := "cpu" + strconv.Itoa(cpu)
		core := Core{CPUs: h.cpus(folder + "/topology/thread_siblings_list")}
		if core.CPUs == nil {
			return nil, fmt.Errorf("this machine has no CPU %d; its CPUs are %s", cpu, cpulist.Format(h.OnlineCPUs()))
		}
		if core.CPUs[0] == 0 {
			return nil, fmt.Errorf("CPU %d is on the core of CPU 0, which the host keeps", cpu)
		}
		for _, name := range h.entries(cpuFolder + folder) {
			if number, isNode := strings.CutPrefix(name, "node"); isNode {
				core.NUMANode, _ = strconv.Atoi(number)
			}
		}
		cores = append(cores, core)
	}
	return cores, nil
}

// QuietCores returns those of a list's cores that this boot has taken from the scheduler and from the tick.
func (h Host) QuietCores(list string) []Core {
	cores, _ := h.Cores(list) // `fastiovctl check` reports it.
	if cores == nil {
		return nil
	}
	isolated, tickless := h.cpus("isolated"), h.cpus("nohz_full")
	return slices.DeleteFunc(cores, func(core Core) bool {
		return len(cpulist.Without(core.CPUs, isolated))+len(cpulist.Without(core.CPUs, tickless)) > 0
	})
}

// Processor describes the first CPU.
type Processor struct {
	Vendor string
	// Flags has those of VMX too.
	Flags []string
}

// Processor leaves empty what it can't read.
func (h Host) Processor() (p Processor) {
	text, _ := h.Files.Read("/proc/cpuinfo")
	first, _, _ := strings.Cut(text, "\n\n")
	for line := range strings.Lines(first) {
		switch name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) {
		case "vendor_id":
			p.Vendor = strings.TrimSpace(value)
		case "flags", "vmx flags":
			p.Flags = append(p.Flags, strings.Fields(value)...)
		}
	}
	return p
}

// Posting says which interrupts reach a running vCPU with no exit.
type Posting struct {
	// Mechanism is "APICv" or "AVIC" if KVM uses one, and Unused if the CPU has one that KVM does not.
	Mechanism, Unused     string
	Devices, IPIs, Timers bool
}

// Posting reads what KVM and the IOMMU have settled on.
func (h Host) Posting() (p Posting) {
	isOn := func(module, parameter string) bool {
		value, _ := h.Files.Read("/sys/module/" + module + "/parameters/" + parameter)
		return value == "Y" || value == "1"
	}
	switch flags := h.Processor().Flags; {
	case isOn("kvm_intel", "enable_apicv"):
		const postedInterrupts = 1 << 59
		p.Mechanism, p.IPIs, p.Devices = "APICv", isOn("kvm_intel", "enable_ipiv"), h.allIOMMUsHave("intel-iommu/cap", postedInterrupts)
	case isOn("kvm_amd", "avic"):
		const guestAPIC = 1 << 21
		// Guests use x2APIC, whose registers plain AVIC leaves to KVM.
		p.Mechanism, p.IPIs, p.Devices = "AVIC", slices.Contains(flags, "x2avic"), h.allIOMMUsHave("amd-iommu/features", guestAPIC)
	case slices.Contains(flags, "avic"):
		p.Unused = "AVIC"
	case slices.Contains(flags, "posted_intr"):
		p.Unused = "APICv"
	}
	p.Timers = p.Mechanism != "" && isOn("kvm", "pi_inject_timer")
	return p
}

func (h Host) allIOMMUsHave(register string, bit uint64) bool {
	const folder = "/sys/class/iommu/"
	units := h.entries(folder)
	return len(units) > 0 && !slices.ContainsFunc(units, func(unit string) bool {
		text, _ := h.Files.Read(folder + unit + "/" + register)
		// AMD's has a second register after a colon.
		text, _, _ = strings.Cut(text, ":")
		value, _ := strconv.ParseUint(text, 16, 64)
		return value&bit == 0
	})
}
