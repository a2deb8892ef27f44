// Package probe proves that a node can run a pod, with nothing from outside the node.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/room"
)

// These keep a probe from running on a node that may well be sound.
var (
	ErrNoLink = errors.New("no PF has a link")
	ErrFull   = errors.New("the node has no room for a probe: other pods have all the VFs or memory, or the state partition is full")
)

// Node is what a probe runs on.
type Node struct {
	Host     device.Host
	Config   config.Config
	Describe func(context.Context) (nodeapi.Node, error)
}

// Limit is the longest that Run takes.
func (n Node) Limit() time.Duration { return 2*n.Config.Timeouts.Start + 6*n.Config.Timeouts.Call }

// Run starts a pod through containerd, runs a container in it, and has its VF answer the host. It calls begin once nothing is in the way.
func (n Node) Run(ctx context.Context, withVF bool, begin func()) error {
	ctx, cancel := context.WithTimeout(ctx, n.Limit()-n.Config.Timeouts.Call)
	defer cancel()
	runtime, err := testpod.Connect()
	if err != nil {
		return err
	}
	defer runtime.Close()
	if err := runtime.Clear(ctx, testpod.AnyVF, testpod.Offline); err != nil {
		return fmt.Errorf("containerd fails: %w", err)
	}
	before, err := n.Describe(ctx)
	if err != nil {
		return err
	}
	if err := n.Obstacle(before, withVF); err != nil {
		return err
	}
	begin()
	failure := n.runPod(ctx, runtime, before, withVF)

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), n.Config.Timeouts.Call)
	defer cancel()
	if err := runtime.Clear(ctx, testpod.AnyVF, testpod.Offline); failure == nil && err != nil {
		return fmt.Errorf("its probe pod could not be removed: %w", err)
	}
	if failure != nil && room.IsShort("/var/lib/containerd") {
		return ErrFull
	}
	// The link may have gone meanwhile, or another pod may have come first.
	if after, err := n.Describe(ctx); failure != nil && err == nil {
		if obstacle := n.Obstacle(after, withVF); errors.Is(obstacle, ErrNoLink) || errors.Is(obstacle, ErrFull) {
			return obstacle
		}
	}
	return failure
}

// Obstacle says why a probe can't start on a node in this state.
func (n Node) Obstacle(node nodeapi.Node, withVF bool) error {
	node = node.Ordinary()
	has := func(want func(nodeapi.VF) bool) bool { return slices.ContainsFunc(node.VFs, want) }
	isOthers := func(pod nodeapi.Pod) bool { return pod.Namespace != testpod.Namespace }
	crowded := slices.ContainsFunc(node.Pods, isOthers)
	switch {
	case withVF && len(node.VFs) > 0 && !has(func(vf nodeapi.VF) bool { return n.Host.CheckLink(vf.PF) == nil }):
		return ErrNoLink
	case crowded && node.Memory.FreeBytes < config.MinGuestMemory+n.Config.Guest.MemoryAllowance:
		return ErrFull
	case !withVF, has(func(vf nodeapi.VF) bool { return vf.State.Leasable() && vf.Reason == "" }):
		return nil
	case len(node.VFs) == 0:
		return fmt.Errorf("the node has lost its VFs: %s", append(node.PoolProblems, "there is no pool")[0])
	case crowded && has(func(vf nodeapi.VF) bool { return vf.State == nodeapi.Leased || vf.State == nodeapi.InUse }):
		return ErrFull
	}
	return nil // The pod's own error will say more.
}

func (n Node) runPod(ctx context.Context, runtime *testpod.Runtime, node nodeapi.Node, withVF bool) error {
	// The usual size is the better test, if there is room for it.
	var memoryLimit int64
	if node.Memory.FreeBytes < n.Config.Guest.DefaultMemory {
		memoryLimit = config.MinGuestMemory
	}
	if err := runtime.ImportImage(ctx); err != nil {
		return fmt.Errorf("its probe's image could not be imported: %w", err)
	}
	pod, err := runtime.Start(ctx, map[bool]testpod.Handler{true: testpod.AnyVF, false: testpod.Offline}[withVF], memoryLimit, "--version")
	if err == nil {
		err = runtime.Wait(ctx, pod)
	}
	if err != nil {
		return fmt.Errorf("its probe pod did not start: %w", err)
	}
	if !withVF {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, n.Config.Timeouts.Call)
	defer cancel()
	if err := n.reach(ctx, pod.SandboxID); err != nil {
		return fmt.Errorf("its probe pod did not answer through its VF: %w", err)
	}
	return nil
}

func (n Node) reach(ctx context.Context, sandboxID string) error {
	node, err := n.Describe(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(node.VFs, func(vf nodeapi.VF) bool { return vf.SandboxID == sandboxID })
	if i < 0 {
		return errors.New("it has none")
	}
	mac, err := net.ParseMAC(node.VFs[i].MAC)
	if err != nil {
		return err
	}
	for _, pf := range n.Host.PFs() {
		if pf.Address == node.VFs[i].PF {
			return exchange(ctx, pf.Interface, mac)
		}
	}
	return fmt.Errorf("its PF, %s, has gone", node.VFs[i].PF)
}
