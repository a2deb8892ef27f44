// Package handover is what the launcher and the shim that it starts agree on.
package handover

const (
	// Program is the shim. It has the launcher's name, by which operators know a shim in ps.
	Program = "/usr/lib/fastiov/containerd-shim-fastiov-v2"
	// Command starts the lasting process: serve NAMESPACE ID. The id is for ps.
	Command = "serve"
	// ListenerDescriptor is the socket to serve.
	ListenerDescriptor = 3
	// AddressFile is in a sandbox's bundle from before its shim starts. It holds the shim's address.
	AddressFile = "address"
	// GroupLink, in a sandbox's bundle, points to the guest's cgroup until all that the guest had has been given back.
	GroupLink = "cgroup"
	// StatusKilled is the exit status of whatever ended because its guest or its shim did.
	StatusKilled = 137
)
