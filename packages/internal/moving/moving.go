// Package moving is what fastiovctl, the CNI plugin and a shim agree on while a pod leaves a node, or arrives.
package moving

import (
	"path/filepath"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// Socket is where the shim of a dedicated pod listens. It may be left after a crash, until the sandbox is removed.
func Socket(sandboxID string) string { return filepath.Join(SocketFolder, sandboxID) }

// SocketFolder is for root alone.
const SocketFolder = "/run/fastiov/movable"

// A departure's calls, in order and on one connection. If that ends before Commit, the pod stays.
const (
	// Begin keeps the pod's set of containers as it is.
	Begin rpc.Method[rpc.Empty, Departure] = "Begin"
	// Detach moves the traffic to virtio-net, and takes the VF from the guest.
	Detach rpc.Method[rpc.Empty, rpc.Empty] = "Detach"
	// Send returns once most of the memory is sent, and the guest has stopped.
	Send rpc.Method[SendRequest, Positions] = "Send"
	// Finish sends the rest.
	Finish rpc.Method[rpc.Empty, rpc.Empty] = "Finish"
	// Commit keeps the guest stopped from now on, since it may be running elsewhere.
	Commit rpc.Method[rpc.Empty, rpc.Empty] = "Commit"
	// End ends the pod.
	End rpc.Method[rpc.Empty, rpc.Empty] = "End"
)

// An arrival's calls, in order, once the sandbox and the containers of its Ticket exist.
const (
	// Locate says where the containers' files are.
	Locate rpc.Method[rpc.Empty, []Files] = "Locate"
	// Receive takes the path of a socket, and returns once the whole guest has come from there.
	Receive rpc.Method[string, rpc.Empty] = "Receive"
	// Run lets the guest go on, over virtio-net.
	Run rpc.Method[Positions, rpc.Empty] = "Run"
)

// Stay returns once the guest runs here and has its VF, however far a departure or an arrival got.
// Unless it is true, it refuses to undo a Commit.
const Stay rpc.Method[bool, rpc.Empty] = "Stay"

// Guest is what a shim needs to take a guest over. It is part of a checkpoint, so no field may change its meaning.
type Guest struct {
	nodeapi.Shape
	Network   string           `json:"network"`
	Interface podnet.Interface `json:"interface"`
	// HugePages is the part of the memory that the containers have as such.
	HugePages   int64       `json:"huge_pages,omitempty"`
	Containers  []Container `json:"containers"`
	VolumesMade int         `json:"volumes_made"`
}

// Container is one that runs.
type Container struct {
	// Name is the CRI's. ID is the one that the container had on its first node, and keeps in the guest.
	Name string               `json:"name"`
	ID   agentapi.ContainerID `json:"id"`
	// Volumes has each volume's name in the guest's shared folder, by its path in the container.
	Volumes map[string]string `json:"volumes,omitempty"`
}

// Files are a container's, on this node.
type Files struct {
	// ID is containerd's.
	ID string `json:"id"`
	// Root is the writable layer of a container that leaves, and the mounted root of one that arrives.
	Root string `json:"root"`
	// Volumes has each volume's source, by its path in the container.
	Volumes map[string]string `json:"volumes"`
}

// Departure describes a pod that is about to leave.
type Departure struct {
	Guest Guest `json:"guest"`
	// Config is the encoded PodSandboxConfig.
	Config []byte `json:"config"`
	// Files are in the order of Guest.Containers.
	Files []Files `json:"files"`
	// RootImage and Layout are the paths of the files that the guest booted with.
	RootImage string `json:"root_image"`
	Layout    string `json:"layout"`
}

// SendRequest names a socket for the guest's state.
type SendRequest struct {
	Socket string `json:"socket"`
	// Downtime is how long the last of the memory may take to send.
	Downtime time.Duration `json:"downtime"`
}

// Positions counts the bytes of each container's standard streams that are in its log.
type Positions map[agentapi.ContainerID][3]int64
