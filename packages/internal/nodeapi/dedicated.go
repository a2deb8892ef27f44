package nodeapi

import "fastiov/packages/internal/rpc"

// DedicatedHandler is that of the pods whose vCPUs have cores to themselves.
const DedicatedHandler = "fastiov-dedicated"

// The calls of a shim whose pod moves. The pod must have one VF, and no other device.
const (
	// FindPort says where the pod's traffic can go without its VF.
	FindPort rpc.Method[string, Port] = "FindPort"
	// Park gives the VF a MAC that nobody sends to, so that the NIC passes the pod's frames to the PF. Its other settings stay.
	Park rpc.Method[ParkRequest, rpc.Empty] = "Park"
)

// Port is a PF's link, and what that enforces on a pod's VF.
type Port struct {
	Link     string   `json:"link"`
	Network  string   `json:"network"`
	Settings Settings `json:"settings"`
}

// ParkRequest parks a sandbox's VF, or gives it the pod's MAC again.
type ParkRequest struct {
	SandboxID string `json:"sandbox_id"`
	Parked    bool   `json:"parked"`
}

// Shape is the size of a guest that exists already.
type Shape struct {
	MemoryBytes int64 `json:"memory_bytes"`
	VCPUs       int   `json:"vcpus"`
}

// Cores counts those that are set aside for dedicated pods.
type Cores struct {
	Total int `json:"total"`
	Free  int `json:"free"`
}
