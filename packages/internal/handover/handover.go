// Package handover is what a shim and those who start it agree on.
package handover

const (
	// Program is the shim. It has the launcher's name, by which operators know a shim in ps.
	Program = "/usr/lib/fastiov/containerd-shim-fastiov-v2"
	// Command starts the lasting process: serve NAMESPACE ID. The id is for ps.
	Command = "serve"
	// DedicatedCommand is Command for a dedicated pod. containerd then calls the launcher DedicatedLauncher.
	DedicatedCommand  = "serve-dedicated"
	DedicatedLauncher = "containerd-shim-fastiov-dedicated-v2"
	// WarmCommand starts a shim that boots a guest, and then waits for a pod.
	WarmCommand = "warm"
	// VerdictDescriptor is a pipe to which such a shim writes why it failed, or NoFailure once its guest is ready or not wanted.
	VerdictDescriptor = 3
	NoFailure         = "ok"
	// WarmFolder has in pods/ID a link to the socket of the shim that a sandbox has claimed. The launcher sends it one message: the
	// listener and the log as descriptors, and the namespace, the bundle and TTRPC_ADDRESS with NULs between. One byte accepts them.
	WarmFolder = "/run/fastiov/warm"
	// ListenerDescriptor is the socket to serve.
	ListenerDescriptor = 3
	// AddressFile is in a sandbox's bundle from before its shim starts. It holds the shim's address.
	AddressFile = "address"
	// GroupLink, in a sandbox's bundle, points to the guest's cgroup until all that the guest had has been given back.
	GroupLink = "cgroup"
	// StatusKilled is the exit status of whatever ended because its guest or its shim did.
	StatusKilled = 137
)
