// Package agentapi is the interface between a pod's shim and the agent in its guest.
package agentapi

import (
	"encoding/json"

	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// What both sides know of the guest's files.
const (
	// ShareTag names the virtio-fs device, and ShareFolder is where the agent mounts it.
	ShareTag    = "share"
	ShareFolder = "/run/share"
	// RootFolder is a container's root, in the folder of ShareFolder that has its id.
	RootFolder = "root"
	// PodFolder holds Pod.Files, and the folder "shm" that all containers share.
	PodFolder = "/run/pod"
)

// CodeNotFound reports a container or process that does not exist, or no longer runs.
const CodeNotFound = "no-such-process"

// The calls about the whole pod. The agent serves all calls side by side.
const (
	// Setup gives a fresh guest its identity.
	Setup rpc.Method[Pod, rpc.Empty] = "Setup"
	// LoadDrivers starts the devices, so their DMA must work by then. It returns the nodes of those that are handed over.
	LoadDrivers rpc.Method[Network, []DeviceNode] = "LoadDrivers"
	// ConfigureNetwork returns once every interface can carry packets.
	ConfigureNetwork rpc.Method[Network, rpc.Empty] = "ConfigureNetwork"
	// Warm does all that needs no pod. The devices' links stay down, so the guest hears nobody's traffic.
	Warm rpc.Method[Network, rpc.Empty] = "Warm"
	// Grow returns once a warm guest uses all that the host has added.
	Grow rpc.Method[Growth, rpc.Empty] = "Grow"
	// Ping shows that the guest does not hang.
	Ping rpc.Method[rpc.Empty, rpc.Empty] = "Ping"
	// Processes lists the ids that the guest itself shows. fastiovctl calls it.
	Processes rpc.Method[rpc.Empty, []int] = "Processes"
	// Forward carries a TCP connection to a port of the pod's loopback.
	Forward rpc.StreamMethod[int] = "Forward"
	// Console takes a shell's program, and then carries its terminal. fastiovctl calls it.
	Console rpc.StreamMethod[ConsoleRequest] = "Console"
)

// The calls of a move. A shim makes them, and all that a running pod needs, to the agent of any earlier release.
const (
	// FailOver has a device's standby send.
	FailOver rpc.Method[Device, rpc.Empty] = "FailOver"
	// Unplug stops a device's driver, and drops the shared files that nothing uses.
	Unplug rpc.Method[Device, rpc.Empty] = "Unplug"
	// Arrive is the first call on another node. It ends the processes of Exec, whose callers have stayed behind.
	Arrive rpc.Method[Arrival, rpc.Empty] = "Arrive"
	// FailBack follows LoadDrivers, and has the device send again.
	FailBack rpc.Method[Device, rpc.Empty] = "FailBack"
)

// Arrival brings a guest that has moved up to date.
type Arrival struct {
	Seed   []byte `json:"seed"`
	Device Device `json:"device"`
}

// ReplaySize is how much of each output a guest that can move keeps. It is more than vsock has under way.
const ReplaySize = 512 << 10

// The calls about a container.
const (
	// Create prepares a container. None of its code runs before Start.
	Create rpc.Method[CreateRequest, rpc.Empty] = "Create"
	Start  rpc.Method[ContainerID, rpc.Empty]   = "Start"
	Pause  rpc.Method[ContainerID, rpc.Empty]   = "Pause"
	Resume rpc.Method[ContainerID, rpc.Empty]   = "Resume"
	Update rpc.Method[UpdateRequest, rpc.Empty] = "Update"
	// Stats returns the text of the container's cgroup files, by name.
	Stats rpc.Method[ContainerID, map[string]string] = "Stats"
)

// StatsFiles are the files that Stats returns.
var StatsFiles = []string{
	"cpu.stat", "pids.current", "pids.max", "memory.stat", "memory.events", "memory.current", "memory.peak", "memory.max",
}

// The calls about a process.
const (
	Exec   rpc.Method[ExecRequest, rpc.Empty]   = "Exec"
	Signal rpc.Method[SignalRequest, rpc.Empty] = "Signal"
	Resize rpc.Method[ResizeRequest, rpc.Empty] = "Resize"
	Wait   rpc.Method[ProcessID, Exit]          = "Wait"
	// Delete forgets a process. For a container's first process, it removes the container.
	Delete rpc.Method[ProcessID, rpc.Empty] = "Delete"
	// Attach carries one standard stream, from its first byte. The sender closes it at its end.
	Attach rpc.StreamMethod[AttachRequest] = "Attach"
)

// Pod is what all containers of a pod share.
type Pod struct {
	Hostname string            `json:"hostname"`
	Files    map[string]string `json:"files"`
	Sysctls  map[string]string `json:"sysctls"`
	// HugePages is how many of 2 MiB the containers can have.
	HugePages int `json:"huge_pages,omitempty"`
	// DebugConsole allows Console.
	DebugConsole bool `json:"debug_console,omitempty"`
	// Claim is set for a warm guest.
	Claim *Claim `json:"claim,omitempty"`
}

// Claim brings a guest that has waited up to date.
type Claim struct {
	Seed []byte `json:"seed"`
	// AddedBytes is as in Growth.
	AddedBytes int64 `json:"added_bytes"`
}

// Growth is the memory that is added to a guest, and all of its vCPUs.
type Growth struct {
	AddedBytes int64 `json:"added_bytes"`
	VCPUs      int   `json:"vcpus"`
}

// ConsoleRequest describes a shell. The guest's root has none, so its static program comes first on the stream.
type ConsoleRequest struct {
	ProgramSize int64  `json:"program_size"`
	Terminal    string `json:"terminal"`
	Columns     uint16 `json:"columns"`
	Rows        uint16 `json:"rows"`
}

// Network lists the pod's devices, and the sysctls that exist only once those have their names.
type Network struct {
	Devices []Device          `json:"devices"`
	Sysctls map[string]string `json:"sysctls"`
	// Modules are loaded first. Each has a name, and then parameters.
	Modules []string `json:"modules,omitempty"`
	// HandedOver has the PCI addresses of the devices that containers drive through VFIO.
	HandedOver []string `json:"handed_over,omitempty"`
	// AssumeReset spares those the resets of their first use, as the host has made one.
	AssumeReset bool `json:"assume_reset,omitempty"`
	// Unbound has those of a warm guest's devices that lose their driver first. One that is also in Devices gets it again.
	Unbound []string `json:"unbound,omitempty"`
}

// DeviceNode is a character device of the guest.
type DeviceNode struct {
	Path  string `json:"path"`
	Major int64  `json:"major"`
	Minor int64  `json:"minor"`
}

// Device is a network device, by its PCI address in the guest.
type Device struct {
	Address string `json:"address"`
	// Driver names a module, for a device whose PCI id does not.
	Driver string `json:"driver,omitempty"`
	// Standby is the address of a virtio-net device that is bonded with this one.
	Standby   string           `json:"standby,omitempty"`
	Interface podnet.Interface `json:"interface"`
}

// ContainerID names a container.
type ContainerID string

// ProcessID names a process. A container's first process has no Exec.
type ProcessID struct {
	Container ContainerID `json:"container"`
	Exec      string      `json:"exec,omitempty"`
}

// The standard streams, by descriptor.
const (
	Stdin = iota
	Stdout
	Stderr
)

// Stdio says which streams will be attached. The others are /dev/null. A terminal has no Stderr.
type Stdio struct {
	Terminal bool    `json:"terminal"`
	Attached [3]bool `json:"attached"`
}

// CreateRequest holds an OCI configuration, already in the guest's terms.
type CreateRequest struct {
	Container ContainerID     `json:"container"`
	Config    json.RawMessage `json:"config"`
	// Volumes are the paths in ShareFolder that Config mounts. Other containers may have them too.
	Volumes []string `json:"volumes"`
	// SharePIDs asks for PodPIDNamespace, which Config then names.
	SharePIDs bool `json:"share_pids"`
	// StandardDevices asks the agent to refuse the container all other devices. Config then has no rule for devices.
	StandardDevices bool  `json:"standard_devices"`
	Stdio           Stdio `json:"stdio"`
}

// PodPIDNamespace is the PID namespace of the containers that share one.
const PodPIDNamespace = PodFolder + "/pid-namespace"

// CgroupPath is what a container's configuration must give as its cgroup.
func (id ContainerID) CgroupPath() string { return "/" + string(id) }

// ExecRequest holds an OCI process.
type ExecRequest struct {
	ID      ProcessID       `json:"id"`
	Process json.RawMessage `json:"process"`
	Stdio   Stdio           `json:"stdio"`
}

// UpdateRequest holds OCI resources.
type UpdateRequest struct {
	Container ContainerID     `json:"container"`
	Resources json.RawMessage `json:"resources"`
}

// SignalRequest is for one process or, with All, for each in its container.
type SignalRequest struct {
	ID     ProcessID `json:"id"`
	Signal int       `json:"signal"`
	All    bool      `json:"all"`
}

// ResizeRequest gives a terminal's size.
type ResizeRequest struct {
	ID      ProcessID `json:"id"`
	Columns uint16    `json:"columns"`
	Rows    uint16    `json:"rows"`
}

// AttachRequest names a stream.
type AttachRequest struct {
	ID     ProcessID `json:"id"`
	Stream int       `json:"stream"`
	// Resumable lets a later call take the stream up, if this one's connection breaks. From counts the bytes of an output to skip.
	Resumable bool  `json:"resumable,omitempty"`
	From      int64 `json:"from,omitempty"`
}

// Exit is how a process ended. After a signal, Status is 128 and its number.
type Exit struct {
	Status    uint32 `json:"status"`
	OOMKilled bool   `json:"oom_killed"`
}
