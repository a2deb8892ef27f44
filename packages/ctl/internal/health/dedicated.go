package health

import (
	"fmt"
	"strings"

	"fastiov/packages/internal/cpulist"
	"fastiov/packages/internal/device"
)

func (e Evidence) dedicated() Check {
	list := e.Config.Host.Dedicated.CPUs
	wanted, err := e.Host.Cores(list)
	quiet := e.Host.QuietCores(list)
	switch {
	case err != nil:
		return Check{"dedicated", false, "dedicated.cpus: " + err.Error()}
	case list == "":
		return Check{"dedicated", true, "no cores are set aside"}
	case len(quiet) < len(wanted):
		// It passes, or the first boot of a node would be a failed one.
		return Check{"dedicated", true, fmt.Sprintf("%d of %d cores are set aside: the others need `fastiovctl config apply`, and a reboot", len(quiet), len(wanted))}
	}
	return Check{"dedicated", true, fmt.Sprintf("%d cores free of %d, which are the CPUs %s", e.Node.Cores.Free, len(quiet), cpulist.Format(device.CPUsOf(quiet)))}
}

// directInterrupts passes whatever it finds, as a dedicated pod runs all the same.
func (e Evidence) directInterrupts() Check {
	p := e.Host.Posting()
	mechanism := "the CPU has neither APICv nor AVIC"
	if p.Mechanism != "" {
		mechanism = p.Mechanism + " is on"
	} else if p.Unused != "" {
		mechanism = "the CPU has " + p.Unused + ", and KVM does not use it"
	}
	how := map[bool]string{true: "posted", false: "by an exit"}
	return Check{"direct-interrupts", true, strings.Join([]string{
		fmt.Sprintf("%s; a dedicated pod gets device interrupts: %s, IPIs: %s, timers: %s", mechanism, how[p.Devices], how[p.IPIs], how[p.Timers]),
		"mainline KVM has no equal of Directvisor's direct timer: setting a timer always exits",
	}, "\n")}
}
