package main

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"runtime"

	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// site is where an experiment runs: a node, and a peer on its pods' network.
type site struct {
	node.Node
	peer netip.Addr
	// peerCommand runs a program where the peer's address is.
	peerCommand func(ctx context.Context, name string, arguments ...string) *exec.Cmd
	// asPeer opens sockets there. A real node has none.
	asPeer func(func() error) error
	facts  machineFacts
	// hugePages is empty for a real node, which keeps its own pool.
	hugePages string
	isLab     bool
	// staysUp is set of a lab that was up already.
	staysUp bool
	close   func(context.Context) error
	// logTail is nil for a real node, which keeps its logs.
	logTail func() string
	// translator is nil unless the node is emulated.
	translator translator
}

// opener returns a site that is large enough for an experiment.
type opener func(ctx context.Context, e experiment) (*site, error)

func openLab(ctx context.Context, e experiment) (*site, error) {
	lab, err := machine.Open()
	if err != nil {
		return nil, err
	}
	pods, vfs, poolMiB := e.needs()
	s := &site{
		Node: node.Node{Shell: lab}, peer: node.Peer, peerCommand: lab.PeerCommand, asPeer: lab.AsPeer, facts: machineFacts{lab.Accelerator(), runtime.NumCPU()},
		hugePages: fmt.Sprintf("%dMiB", poolMiB), isLab: true, close: lab.Down, logTail: lab.LogTail,
	}
	if lab.Accelerator() != "kvm" {
		s.translator = lab
	}
	if lab.Running() {
		fmt.Println("Using the lab that is up, with the image that it booted")
		s.staysUp, s.close = true, func(context.Context) error { return nil }
		return s, nil
	}
	return s, lab.Up(ctx, machine.Sized(pods, vfs, poolMiB))
}

// nodeStatus is what the benchmark needs of `fastiovctl status --json`.
type nodeStatus struct {
	VFs    struct{ Free int }
	Memory struct {
		FreeBytes int `json:"free_bytes"`
	}
	Warm   node.WarmPool
	Limits stageLimits
}

func (s *site) status(ctx context.Context) (nodeStatus, error) {
	return node.Decode[nodeStatus](ctx, s.Node, "fastiovctl status --json", nil)
}

// room returns how many pods of a size the node could hold.
func (s nodeStatus) room(memoryMiB int, n network) int {
	pods := s.Memory.FreeBytes >> 20 / memoryMiB
	if n == overVF {
		return min(pods, s.VFs.Free)
	}
	return pods
}
