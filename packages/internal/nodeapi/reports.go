package nodeapi

import (
	"slices"

	"fastiov/packages/internal/rpc"
)

// The calls of fastiovctl.
const (
	// Describe returns the whole state of the node, at one instant.
	Describe rpc.Method[rpc.Empty, Node] = "Describe"
	// Locate returns the vsock address of a sandbox's running guest.
	Locate rpc.Method[string, uint32] = "Locate"
	// Reinstate ends a VF's quarantine.
	Reinstate rpc.Method[ReinstateRequest, rpc.Empty] = "Reinstate"
)

// State is where a VF is in its life.
type State string

// A VF goes through the first four states in turn. A free one may become Warm, which a lease can take too.
const (
	Free        State = "free"
	Leased      State = "leased"
	InUse       State = "in use"
	Releasing   State = "releasing"
	Quarantined State = "quarantined"
	Warm        State = "warm"
)

// Node is the daemon's view of the node.
type Node struct {
	VFs      []VF          `json:"vfs"`
	Pods     []Pod         `json:"pods"`
	Memory   Memory        `json:"memory"`
	Cores    Cores         `json:"cores"`
	Starts   Starts        `json:"starts"`
	FastPath FastPath      `json:"fast_path"`
	Warm     WarmPool      `json:"warm"`
	Limits   LimitsInForce `json:"limits"`
	// Sandboxes lists all that have a guest or an attachment.
	Sandboxes []string `json:"sandboxes"`
	// PoolProblems and MemoryProblems say where the node has less than its configuration asks for.
	PoolProblems   []string `json:"pool_problems"`
	MemoryProblems []string `json:"memory_problems"`
	// PoolsWait and MemoryWaits are set if a reboot would end one of those problems.
	PoolsWait   bool `json:"pools_wait"`
	MemoryWaits bool `json:"memory_waits"`
	// FirewallProblem says why the firewall could not be given the pods' MACs.
	FirewallProblem string `json:"firewall_problem"`
	// ConfigDigest identifies the configuration that the daemon runs with.
	ConfigDigest string `json:"config_digest"`
}

// Ordinary is the node as a test pod sees it that names no pool.
func (n Node) Ordinary() Node {
	n.VFs = slices.DeleteFunc(slices.Clone(n.VFs), func(vf VF) bool { return vf.Special })
	return n
}

// VF is one virtual function. Reason says why it can't be leased, if its state alone does not.
type VF struct {
	Address   string `json:"address"`
	State     State  `json:"state"`
	Pool      string `json:"pool"`
	PF        string `json:"pf"`
	NUMANode  int    `json:"numa_node"`
	SandboxID string `json:"sandbox_id"`
	MAC       string `json:"mac"`
	VLAN      int    `json:"vlan"`
	Reason    string `json:"reason"`
	// MediatedType is set of a mediated device, whose Address is its UUID, and whose PF its parent.
	MediatedType string `json:"mediated_type,omitempty"`
	// Special is set in a pool for network functions, which a network has to name.
	Special bool `json:"special,omitempty"`
}

// Pod is one admitted guest. Devices holds the addresses of its VFs.
type Pod struct {
	SandboxID   string   `json:"sandbox_id"`
	Name        string   `json:"name"`
	Namespace   string   `json:"namespace"`
	MemoryBytes int64    `json:"memory_bytes"`
	VCPUs       int      `json:"vcpus"`
	NUMANode    int      `json:"numa_node"`
	ShimPID     int      `json:"shim_pid"`
	VMMPID      int      `json:"vmm_pid"`
	Devices     []string `json:"devices"`
	// CPUs has the one of each vCPU of a dedicated pod.
	CPUs []int `json:"cpus,omitempty"`
	// Warm says that its guest came from the warm pool.
	Warm bool `json:"warm"`
}

// Memory is the huge pages that guests live in. FreeBytes is what further guests can have.
type Memory struct {
	TotalBytes     int64 `json:"total_bytes"`
	FreeBytes      int64 `json:"free_bytes"`
	KnownZeroBytes int64 `json:"known_zero_bytes"`
}

// ReinstateRequest names a quarantined VF.
type ReinstateRequest struct {
	Address string `json:"address"`
}
