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
)
