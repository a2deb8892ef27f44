// Package health judges whether a node can run pods.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"fastiov/packages/ctl/internal/encryption"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/internal/template"
)

// Check is one verdict. The detail of a failure gives its cause, and its remedy where there is one.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// Evidence is what the checks judge. Those of the machine need no daemon.
type Evidence struct {
	Host       device.Host
	ConfigPath string
	Config     config.Config
	ConfigErr  error
	// HostApplied is what the system's services run with.
	HostApplied config.Host
	// AwaitsURL is set until this boot has fetched the node.toml of its URL.
	AwaitsURL bool
	PortsErr  error
	Node      nodeapi.Node
	DaemonErr error
	Templates template.Store
	// Networks are the software networks.
	Networks    []nodeapi.SoftwareNetwork
	NetworksErr error
	// Installed is set on a disk that the installer wrote.
	Installed     bool
	Encryption    encryption.State
	EncryptionErr error
	StateFull     bool
	Ecosystem
}

// Checks returns the verdicts, causes before their effects.
func (e Evidence) Checks() []Check {
	checks := []Check{
		e.config(),
		verdict("kvm", "KVM is loaded", e.Host.CheckKVM()),
		e.excuse(verdict("iommu", "the IOMMU is on", e.Host.CheckIOMMU())),
		e.excuse(verdict("interrupt-remapping", "interrupts are remapped", e.Host.CheckInterruptRemapping())),
		e.excuse(e.sriov()),
		e.fastiovd(),
		e.vulnerabilities(),
		e.dedicated(),
		e.directInterrupts(),
		e.encryption(),
		e.disk(),
		e.kata(),
		e.kubernetes(),
		verdict("daemon", "the node daemon answers", e.DaemonErr),
	}
	if e.DaemonErr != nil {
		return checks
	}
	return append(append(checks, e.networks()...), e.excuse(e.pools()), e.vfs(), e.hugePages(), e.templates(), e.limits(), e.warm(), e.firewall())
}

func verdict(name, good string, err error) Check {
	if err != nil {
		return Check{name, false, err.Error()}
	}
	return Check{name, true, good}
}

func lines(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, "\n"))
}

func (e Evidence) config() Check {
	switch {
	case e.ConfigErr != nil:
		return Check{"config", false, e.ConfigErr.Error() + "\nthe last good configuration stays in force"}
	case e.PortsErr != nil:
		return Check{"config", false, e.ConfigPath + ": " + e.PortsErr.Error()}
	case e.DaemonErr == nil && e.Node.ConfigDigest != e.Config.Digest(), e.HostApplied.String() != e.Config.Host.String():
		return Check{"config", true, e.ConfigPath + " has changed: `fastiovctl config apply` applies it, or says what needs a reboot"}
	case e.AwaitsURL:
		return Check{"config", true, "node.toml has not come from its URL since the boot: see `journalctl -u fastiov-fetch-config`"}
	case e.Config.String() == config.Default().String():
		return Check{"config", true, "the defaults are in force"}
	}
	return Check{"config", true, e.ConfigPath + " is in force"}
}

func (e Evidence) sriov() Check {
	pfs := e.Host.PFs()
	if len(pfs) == 0 && slices.ContainsFunc(e.Config.Pools, func(pool config.Pool) bool { return pool.Parent != "" }) {
		return verdict("sriov", "no PF, and the pools are of mediated devices", nil)
	}
	if len(pfs) == 0 {
		return verdict("sriov", "", device.ErrNoPF)
	}
	total := 0
	for _, pf := range pfs {
		total += pf.TotalVFs
	}
	return verdict("sriov", fmt.Sprintf("PFs: %d, which offer %d VFs", len(pfs), total), nil)
}

func (e Evidence) fastiovd() Check {
	switch running, err := e.Host.IdleZeroing(); {
	case err != nil:
		return Check{"fastiovd", false, "this kernel has no fastiovd: " + err.Error()}
	case running:
		return Check{"fastiovd", true, "free huge pages are zeroed in idle time"}
	}
	return Check{"fastiovd", true, "paused: pages are zeroed as guests take them"}
}

// vulnerabilities passes whatever it lists: pods run all the same, and some flaws have no remedy.
func (e Evidence) vulnerabilities() Check {
	states := e.Host.Vulnerabilities()
	var mitigated, report []string
	for _, name := range slices.Sorted(maps.Keys(states)) {
		// A mitigation can be partial, as in "Mitigation: Clear CPU buffers; SMT vulnerable".
		if state := states[name]; strings.Contains(state, "Mitigation") && !strings.Contains(strings.ToLower(state), "vulnerable") {
			mitigated = append(mitigated, name)
		} else {
			report = append(report, name+": "+state)
		}
	}
	if report != nil {
		report = append(report, "newer firmware or microcode may mend those, and turning SMT off mends any that name it")
	}
	return Check{"cpu-vulnerabilities", true, strings.Join(append(report, "mitigated: "+cmp.Or(strings.Join(mitigated, ", "), "none")), "\n")}
}

func (e Evidence) encryption() Check {
	switch {
	case e.Encryption == encryption.Suspended:
		return Check{"encryption", false, "suspended: whatever boots on this machine can open the state, until `fastiovctl encryption seal` or the next boot"}
	case e.Encryption == encryption.Stale:
		return Check{"encryption", false, "the next boot would ask for the recovery key: if you know what has changed, run `fastiovctl encryption seal`"}
	case e.Encryption != encryption.Off:
		return verdict("encryption", "the state partition's key is sealed in the TPM", e.EncryptionErr)
	case e.Installed && e.Config.Host.Install.Encrypt:
		return Check{"encryption", false, "install.encrypt is set, and this disk was installed without it: install it again from a stick or the network"}
	}
	return Check{"encryption", true, "off"}
}

func (e Evidence) disk() Check {
	if e.StateFull {
		return Check{"disk", false, "the state partition is full, so pods can't write and their output is dropped: " +
			"`crictl stats` shows whose layer is large, and `du /var/log/pods` whose log"}
	}
	return Check{"disk", true, "the state partition has room"}
}

func (e Evidence) firewall() Check {
	switch {
	case e.Node.FirewallProblem != "":
		return Check{"firewall", false, e.Node.FirewallProblem}
	case e.HostApplied.Firewall.Disabled:
		return Check{"firewall", true, "disabled: pods can reach the node's services"}
	}
	return Check{"firewall", true, "it knows each pod's MAC"}
}

func (e Evidence) pools() Check {
	problems := e.Node.PoolProblems
	if len(problems) == 0 && len(e.Node.VFs) == 0 {
		problems = []string{"there is no VF: see `journalctl -u fastiov-pools`"}
	}
	return verdict("pools", fmt.Sprintf("VFs in pools: %d", len(e.Node.VFs)), lines(problems))
}

func (e Evidence) vfs() Check {
	var problems []string
	for _, vf := range e.Node.VFs {
		problem := vf.Reason
		if vf.State == nodeapi.Quarantined {
			problem = fmt.Sprintf("%s is quarantined: %s; once that is mended, run `fastiovctl vfs release %[1]s`", vf.Address, vf.Reason)
		}
		// All the VFs of a PF with no link have the same reason.
		if problem != "" && vf.State != nodeapi.Releasing && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	return verdict("vfs", "none is quarantined or without a link", lines(problems))
}

func (e Evidence) hugePages() Check {
	problems, memory := e.Node.MemoryProblems, e.Node.Memory
	if len(problems) == 0 && memory.TotalBytes < config.MinGuestMemory {
		problems = []string{fmt.Sprintf("%s is too little for any guest: raise memory.huge_pages in %s", spelling.FormatSize(memory.TotalBytes), e.ConfigPath)}
	}
	return verdict("huge-pages", fmt.Sprintf("%s free of %s", spelling.FormatSize(memory.FreeBytes), spelling.FormatSize(memory.TotalBytes)), lines(problems))
}

// templates passes even if one failed, since pods then boot.
func (e Evidence) templates() Check {
	entries, err := e.Templates.List()
	var ready, failed []string
	for _, entry := range entries {
		if entry.Failure == "" {
			ready = append(ready, entry.Shape.String())
		} else {
			failed = append(failed, fmt.Sprintf("guests of %s boot, since their template failed: %s", entry.Shape, entry.Failure))
		}
	}
	summary := "ready: " + cmp.Or(strings.Join(ready, ", "), "none")
	return verdict("templates", strings.Join(append([]string{summary}, failed...), "\n"), err)
}

// warm passes even if a guest failed, since pods then start cold.
func (e Evidence) warm() Check {
	w := e.Node.Warm
	switch {
	case e.Config.Warm.MaxGuests == 0:
		return Check{"warm", true, "off"}
	case w.Problem != "":
		return Check{"warm", true, "pods start cold, since the last warm guest failed: " + w.Problem}
	}
	return Check{"warm", true, fmt.Sprintf("%d guests are ready, of %d wanted", w.Ready, w.Wanted)}
}
