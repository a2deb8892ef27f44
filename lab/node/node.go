// Package node drives a booted node as its operator would: by shell commands and fastiovctl's JSON.
package node

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os/exec"
	"strings"

	"fastiov/lab/internal/burst"
)

// Shell runs commands as root on a node.
type Shell interface {
	Command(ctx context.Context, shellCommand string) *exec.Cmd
}

// Node is a booted node that has labtool. With only a Shell, it is the lab's.
type Node struct {
	Shell Shell
	// Config is the node.toml that Apply starts from, and NetworkFile the list that SetNetwork changes.
	Config, NetworkFile string
}

// Census is a script that lists all that a pod could leave behind.
//
//go:embed census.sh
var Census string

// Peer is the lab's address on the pods' network.
var Peer = netip.MustParseAddr("198.18.0.1")

// PingPeer is Ping for the lab's peer.
var PingPeer = Ping(Peer)

// Ping is a workload's script: it prints one line once peer has answered its first packet.
func Ping(peer netip.Addr) string {
	return `set -- $(ping -c 1 -W 120 ` + peer.String() + `) && case "$*" in *" 1 packets received"*) echo "$7 $8 $9 ${10} ${13} ${14}" ;; *) false ;; esac`
}

// Run runs a script that stops at its first failure, and returns its output. An error holds what it said.
func (n Node) Run(ctx context.Context, script string, input io.Reader) (string, error) {
	command := n.Shell.Command(ctx, "set -e -o pipefail\n"+script)
	var complaints strings.Builder
	command.Stdin, command.Stderr = input, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%.200s: %w: %s", script, err, strings.TrimSpace(complaints.String()))
	}
	return strings.TrimSpace(string(output)), err
}

// Decode runs a script, and decodes the JSON that it prints.
func Decode[T any](ctx context.Context, n Node, script string, input io.Reader) (T, error) {
	var value T
	output, err := n.Run(ctx, script, input)
	if err == nil {
		err = json.Unmarshal([]byte(output), &value)
	}
	return value, err
}

// Quote makes text one word of a script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// VF is an entry of `fastiovctl vfs --json`.
type VF struct {
	Address   string `json:"address"`
	State     string `json:"state"`
	NUMANode  int    `json:"numa_node"`
	SandboxID string `json:"sandbox_id"`
	MAC       string `json:"mac"`
}

// Pod is an entry of `fastiovctl pods --json`.
type Pod struct {
	SandboxID   string   `json:"sandbox_id"`
	MemoryBytes int64    `json:"memory_bytes"`
	NUMANode    int      `json:"numa_node"`
	ShimPID     int      `json:"shim_pid"`
	VMMPID      int      `json:"vmm_pid"`
	Devices     []string `json:"devices"`
	Warm        bool     `json:"warm"`
}

// Timeline is an entry of `fastiovctl timeline --json`.
type Timeline struct {
	SandboxID string  `json:"sandbox_id"`
	Stages    []Stage `json:"stages"`
}

// Stage is one step of a pod's start.
type Stage struct {
	Name  string `json:"stage"`
	Start int64  `json:"start_ns"`
	End   int64  `json:"end_ns"`
}

// VFs lists the node's VFs.
func (n Node) VFs(ctx context.Context) ([]VF, error) {
	return Decode[[]VF](ctx, n, "fastiovctl vfs --json", nil)
}

// Pods lists the node's guests.
func (n Node) Pods(ctx context.Context) ([]Pod, error) {
	return Decode[[]Pod](ctx, n, "fastiovctl pods --json", nil)
}

// WarmPool is `warm` in `fastiovctl status --json`.
type WarmPool struct {
	Ready, Booting, Wanted, Hits int
	MemoryBytes                  int `json:"memory_bytes"`
}

// WarmPool counts the guests that wait.
func (n Node) WarmPool(ctx context.Context) (WarmPool, error) {
	status, err := Decode[struct{ Warm WarmPool }](ctx, n, "fastiovctl status --json", nil)
	return status.Warm, err
}

// Timelines returns the stages of each guest's start.
func (n Node) Timelines(ctx context.Context) ([]Timeline, error) {
	return Decode[[]Timeline](ctx, n, "fastiovctl timeline --json", nil)
}

// Burst starts pods all at once. A pod that failed has its error in its sample.
func (n Node) Burst(ctx context.Context, request burst.Request) ([]burst.Sample, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return Decode[[]burst.Sample](ctx, n, "labtool burst", bytes.NewReader(text))
}

// Failures joins the errors of the pods that failed.
func Failures(samples []burst.Sample) (err error) {
	for _, sample := range samples {
		if sample.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", sample.Name, sample.Error))
		}
	}
	return err
}

// RemovePods stops and removes every pod of the namespace fastiov-lab, which is that of Burst.
func (n Node) RemovePods(ctx context.Context) error {
	_, err := n.Run(ctx, "labtool remove", nil)
	return err
}
