package health

import (
	"strings"
	"testing"

	"fastiov/packages/internal/device/devicetest"
)

func TestCheckSaysWhichInterruptsArePosted(t *testing.T) {
	const intel, amd, timer = "/sys/module/kvm_intel/parameters/", "/sys/module/kvm_amd/parameters/", "/sys/module/kvm/parameters/pi_inject_timer"
	for want, files := range map[string]map[string]string{
		"APICv is on; a dedicated pod gets device interrupts: posted, IPIs: by an exit, timers: posted": {
			intel + "enable_apicv": "Y", intel + "enable_ipiv": "N", timer: "1", "/sys/class/iommu/dmar0/intel-iommu/cap": "8d2078c106f0466",
		},
		"APICv is on; a dedicated pod gets device interrupts: by an exit, IPIs: posted, timers: by an exit": {
			intel + "enable_apicv": "Y", intel + "enable_ipiv": "Y", timer: "0", "/sys/class/iommu/dmar0/intel-iommu/cap": "d2078c106f0466",
		},
		"AVIC is on; a dedicated pod gets device interrupts: posted, IPIs: posted": {
			amd + "avic": "Y", "/proc/cpuinfo": "flags\t: avic x2avic", "/sys/class/iommu/ivhd0/amd-iommu/features": "25bf732fa2295afe:1d",
		},
		"the CPU has AVIC, and KVM does not use it": {amd + "avic": "N", timer: "1", "/proc/cpuinfo": "flags\t: svm avic"},
	} {
		machine := devicetest.New()
		machine.Remove("/sys/class/iommu")
		for name, text := range files {
			machine.Set(name, text)
		}
		if got := (Evidence{Host: machine.Host()}).directInterrupts().Detail; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
