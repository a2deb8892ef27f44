// Package config reads node.toml, the node's one configuration file.
package config

import (
	"crypto/sha256"
	"fmt"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

const (
	// Version is that of the file's format. Keys may be added within one version.
	Version = 1
	// MinGuestMemory is the size of the smallest guest.
	MinGuestMemory = 64 * spelling.MiB
	// MaxVCPUs is the guest kernel's NR_CPUS.
	MaxVCPUs = 64
	// MaxVFs bounds a pool. A PF reports its VFs in one netlink message of 64 KiB, at 196 bytes each.
	MaxVFs = 300
	// MaxInstances bounds a pool of mediated devices.
	MaxInstances = 1000
)

// Config is node.toml, with a default for all that it leaves out.
type Config struct {
	FastPath  nodeapi.FastPath
	Timeouts  Timeouts
	HugePages Share
	Guest     Guest
	Warm      Warm
	Admission Admission
	// With no pool of VFs, each SR-IOV PF gets one with all its VFs.
	Pools            []Pool
	SoftwareNetworks []SoftwareNetwork
	Host             Host
}

// Timeouts bound the node's waits: Start a guest's boot, and Call all the others.
type Timeouts struct {
	Start, Call time.Duration
	// Hang is how long a running guest may be silent, or 0 for no limit.
	Hang time.Duration
}

// Guest shapes a pod's guest.
type Guest struct {
	DefaultMemory   int64
	DefaultVCPUs    int
	MemoryAllowance int64
	CoreScheduling  bool
}

// Share is a part of the machine's memory: Percent of it if that is set, and otherwise Bytes.
type Share struct {
	Bytes   int64
	Percent float64
}

// Of returns the share's size on a machine with that much memory.
func (s Share) Of(total int64) int64 {
	if s.Percent > 0 {
		return int64(float64(total) * s.Percent / 100)
	}
	return s.Bytes
}

func (s Share) String() string {
	if s.Percent > 0 {
		return fmt.Sprintf("%g%%", s.Percent)
	}
	return spelling.FormatSize(s.Bytes)
}

// Default is the configuration of a node with no node.toml.
func Default() Config {
	return Config{
		FastPath: nodeapi.FastPath{
			SkipImageMap: true, DecoupledZeroing: true, MapOnDemand: true, AsyncDriver: true,
			IdleReset: true, GuestTemplates: true, LongTurns: true,
		},
		Timeouts:  Timeouts{Start: 60 * time.Second, Call: 30 * time.Second, Hang: 2 * time.Minute},
		HugePages: Share{Percent: 70},
		Guest:     Guest{DefaultMemory: 256 * spelling.MiB, DefaultVCPUs: 1, CoreScheduling: true},
		Warm:      defaultWarm,
	}
}

// String writes every setting out, as a node.toml that means the same.
func (c Config) String() string {
	text := fmt.Sprintf(`version = %d

[fast_path]
skip_image_map = %t
decoupled_zeroing = %t
map_on_demand = %t
async_driver = %t
idle_reset = %t
guest_templates = %t
long_turns = %t

[timeouts]
start = %q
call = %q
hang = %q

[memory]
huge_pages = %q

[guest]
default_memory = %q
default_vcpus = %d
memory_allowance = %q
core_scheduling = %t
`, Version, c.FastPath.SkipImageMap, c.FastPath.DecoupledZeroing, c.FastPath.MapOnDemand,
		c.FastPath.AsyncDriver, c.FastPath.IdleReset, c.FastPath.GuestTemplates, c.FastPath.LongTurns,
		c.Timeouts.Start, c.Timeouts.Call, c.Timeouts.Hang, c.HugePages,
		spelling.FormatSize(c.Guest.DefaultMemory), c.Guest.DefaultVCPUs, spelling.FormatSize(c.Guest.MemoryAllowance), c.Guest.CoreScheduling)
	text += c.Admission.String()
	text += c.Warm.String()
	for _, pool := range c.Pools {
		text += "\n" + pool.String()
	}
	for _, network := range c.SoftwareNetworks {
		text += "\n" + network.String()
	}
	if host := c.Host.String(); host != "" {
		text += "\n" + host
	}
	return text
}

// Digest is the same for two configurations that mean the same to the node daemon.
func (c Config) Digest() string {
	inCluster := c.Host.Kubernetes.On()
	c.Host = Host{Dedicated: c.Host.Dedicated}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, c.String(), inCluster)))
}
