package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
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
	facts       machineFacts
	// hugePages is empty for a real node, which keeps its own pool.
	hugePages string
	isLab     bool
	close     func(context.Context) error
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
	const vfsPerPF, systemMiB, mibPerPod = 7, 1792, 16
	pods, poolMiB := e.needs()
	s := &site{
		Node: node.Node{Shell: lab}, peer: node.Peer, peerCommand: lab.PeerCommand, facts: machineFacts{lab.Accelerator(), runtime.NumCPU()},
		hugePages: fmt.Sprintf("%dMiB", poolMiB), isLab: true, close: lab.Down, logTail: lab.LogTail,
	}
	if lab.Accelerator() != "kvm" {
		s.translator = lab
	}
	if lab.Running() {
		fmt.Println("Using the lab that is up, with the image that it booted")
		s.close = func(context.Context) error { return nil }
		return s, nil
	}
	return s, lab.Up(ctx, machine.Options{
		PFs: (pods + vfsPerPF - 1) / vfsPerPF, MemoryBytes: int64(poolMiB+systemMiB+pods*mibPerPod) << 20,
		Config: fmt.Appendf(nil, "[memory]\nhuge_pages = %q\n", s.hugePages), Progress: os.Stdout,
	})
}

// room returns how many pods of a size the node could hold.
func (s *site) room(ctx context.Context, memoryMiB int) (int, error) {
	status, err := node.Decode[struct {
		VFs    struct{ Free int }
		Memory struct {
			FreeBytes int `json:"free_bytes"`
		}
	}](ctx, s.Node, "fastiovctl status --json", nil)
	return min(status.VFs.Free, status.Memory.FreeBytes>>20/memoryMiB), err
}
