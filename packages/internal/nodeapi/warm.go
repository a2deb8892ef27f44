package nodeapi

import "fastiov/packages/internal/rpc"

// The calls of the service that refills the warm pool, and of the shims that it starts.
const (
	// WantsWarm is true if the pool is short, and the node idle. It waits up to a second for that.
	WantsWarm rpc.Method[rpc.Empty, bool] = "WantsWarm"
	// ReserveWarm takes a shim's pid, and books a VF and memory for its guest. Launched and Leave follow, as for a pod.
	ReserveWarm rpc.Method[int, WarmGrant] = "ReserveWarm"
	// Warmed says that a guest can be claimed, or why it never will.
	Warmed rpc.Method[WarmedRequest, rpc.Empty] = "Warmed"
	// DrainWarm ends the guests that no pod has claimed, and returns once their VFs are free.
	DrainWarm rpc.Method[rpc.Empty, rpc.Empty] = "DrainWarm"
)

// CodeUnfit asks a warm shim to end its guest, and then to ask for admission again.
const CodeUnfit = "unfit"

// WarmParent is the cgroup that holds those of warm guests.
const WarmParent = "fastiov-warm"

// GrowthStep is the grain in which a guest's kernel takes more memory.
const GrowthStep = 4 << 20

// WarmGrant describes a guest that has no pod yet. ID stands for a sandbox's until it has one.
type WarmGrant struct {
	Grant
	ID string `json:"id"`
	// The guest can grow to MaxMemory and MaxVCPUs.
	MaxMemory int64 `json:"max_memory"`
	MaxVCPUs  int   `json:"max_vcpus"`
	// SpareLink asks for a virtio-net device, for another CNI plugin's link.
	SpareLink bool `json:"spare_link"`
	// Socket is where the shim is to wait for its pod.
	Socket string `json:"socket"`
}

// WarmedRequest has no Problem if the guest is ready.
type WarmedRequest struct {
	ID      string `json:"id"`
	Problem string `json:"problem,omitempty"`
}

// WarmPool counts the guests that no pod has claimed.
type WarmPool struct {
	Ready       int   `json:"ready"`
	Booting     int   `json:"booting"`
	Wanted      int   `json:"wanted"`
	MemoryBytes int64 `json:"memory_bytes"`
	// Hits and Misses count the pods that fit a warm guest, since the daemon's start.
	Hits   int `json:"hits"`
	Misses int `json:"misses"`
	// Problem is why the last guest did not get ready.
	Problem string `json:"problem"`
}

// Leasable is true of the states in which a pod can have a VF.
func (s State) Leasable() bool { return s == Free || s == Warm }
