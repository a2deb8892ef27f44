// Package tune finds the limits under which this node gets through a burst of pods soonest.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/tuned"
)

const (
	// lockPath may be any path that nothing else locks.
	lockPath = "/usr/lib/fastiov/probe"
	warmUnit = "fastiov-warm.service"
	// A model's cost grows with the cube of its trials.
	mostTrials = 200
	mostRounds = 20
	mostPods   = 1000
	podsPerCPU = 8
)

// ownNetwork is the handler of the node's real pods.
const ownNetwork testpod.Handler = "fastiov"

var networks = map[string]testpod.Handler{"vf": testpod.AnyVF, "none": testpod.Offline, "node": ownNetwork}

// Options shape a search. Pods, MemoryBytes and Network may be left to the node.
type Options struct {
	Pods        int    `json:"pods"`
	MemoryBytes int64  `json:"memory_bytes"`
	Network     string `json:"network"`
	Trials      int    `json:"-"`
	Rounds      int    `json:"-"`
	Seed        uint64 `json:"seed"`
}

// Result is a finished search.
type Result struct {
	Options
	Outcome
}

// Node is what is tuned.
type Node struct {
	Config    config.Config
	CPUs      int
	File      tuned.File
	Templates template.Store
	Dial      rpc.Dialer
	Describe  func(context.Context) (nodeapi.Node, error)
	// Systemctl runs that program.
	Systemctl func(ctx context.Context, arguments ...string) error
	// Measured is told of each burst.
	Measured func(Burst)
}

// Run stores the best limits if they beat the present ones. However it ends, it removes its pods.
func (n Node) Run(ctx context.Context, o Options) (_ Result, err error) {
	if err := n.check(o); err != nil {
		return Result{}, err
	}
	// This is quick to fail if there is no daemon.
	if _, err := n.Describe(ctx); err != nil {
		return Result{}, err
	}
	unlock, err := lock.Take(lockPath, errors.New("another tune is under way"))
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	runtime, err := testpod.Connect()
	if err != nil {
		return Result{}, err
	}
	defer runtime.Close()
	b := &bursts{Node: n, runtime: runtime}
	if err := b.clearLeftovers(ctx); err != nil {
		return Result{}, err
	}
	node, err := n.Describe(ctx)
	if err != nil {
		return Result{}, err
	}
	if b.Options, err = n.fit(o, node); err != nil {
		return Result{}, err
	}
	all := candidates(node.Limits.Limits, n.Config.Admission.Own, n.CPUs, b.Pods)
	if len(all) == 1 {
		return Result{}, errors.New("node.toml's [admission] leaves no limit to tune")
	}

	// Warm guests would favour some bursts, and their refill would slow others.
	if n.Config.Warm.MaxGuests > 0 {
		defer func() { err = errors.Join(err, n.Systemctl(context.WithoutCancel(ctx), "start", warmUnit)) }()
		if err := n.Systemctl(ctx, "stop", warmUnit); err != nil {
			return Result{}, err
		}
	}
	defer func() { err = errors.Join(err, b.clear(context.WithoutCancel(ctx))) }()
	result := Result{Options: b.Options}
	if err = b.warmUp(ctx, all[0]); err == nil {
		result.Outcome, err = b.search(ctx, all, b.measure)
	}
	if ctx.Err() != nil {
		return result, fmt.Errorf("%w, and nothing is stored", context.Cause(ctx))
	}
	if err == nil && result.Won {
		err = n.File.Store(result.Best, n.CPUs)
	}
	return result, err
}

func (n Node) check(o Options) error {
	switch _, known := networks[o.Network]; {
	case o.Trials < 2 || o.Trials > mostTrials:
		return fmt.Errorf("--trials: %d is refused; accepted: 2 to %d", o.Trials, mostTrials)
	case o.Rounds < 1 || o.Rounds > mostRounds:
		return fmt.Errorf("--rounds: %d is refused; accepted: 1 to %d", o.Rounds, mostRounds)
	case o.Pods < 0 || o.Pods == 1 || o.Pods > mostPods:
		return fmt.Errorf("--pods: %d is refused; accepted: 2 to %d", o.Pods, mostPods)
	case !known && o.Network != "":
		return fmt.Errorf(`--network: %.40q is refused; accepted: "vf", "none" or "node"`, o.Network)
	case o.Network == "node" && n.Config.Host.Kubernetes.On():
		return errors.New("--network node is for a node by itself: a cluster's network serves only the cluster's pods")
	case !n.Config.Admission.TakesTuned():
		return fmt.Errorf("node.toml has admission.limits = %q, so tuned limits would have no effect", n.Config.Admission.Rest)
	}
	return nil
}

// fit fills in what the options leave open, and refuses a node that can't run their bursts.
func (n Node) fit(o Options, node nodeapi.Node) (Options, error) {
	if len(node.Sandboxes) > 0 {
		return o, fmt.Errorf("the node has %d pods, and tuning needs it to itself: see `fastiovctl pods`", len(node.Sandboxes))
	}
	if node.ConfigDigest != n.Config.Digest() {
		return o, errors.New("node.toml has changed: run `fastiovctl config apply` first")
	}
	vfs := 0
	for _, vf := range node.Ordinary().VFs {
		if vf.State != nodeapi.Quarantined && vf.Reason == "" {
			vfs++
		}
	}
	if o.Network == "" {
		o.Network = map[bool]string{true: "vf", false: "none"}[vfs > 0]
	}
	size := n.Config.Guest.DefaultMemory
	if o.MemoryBytes > 0 {
		size = o.MemoryBytes + n.Config.Guest.MemoryAllowance
	}
	size = hugepages.RoundUp(size)
	room, scarce := int(node.Memory.TotalBytes/size), "huge pages"
	// Only the node's own network knows whether it needs VFs.
	if (o.Network == "vf" || o.Network == "node" && o.Pods == 0 && vfs > 0) && vfs < room {
		room, scarce = vfs, "VFs"
	}
	if o.Pods = cmp.Or(o.Pods, max(2, min(room, podsPerCPU*n.CPUs, mostPods))); o.Pods > room {
		return o, fmt.Errorf("the node has %s for %d pods of %s, and a burst needs them for %d", scarce, room, spelling.FormatSize(size), o.Pods)
	}
	return o, nil
}
