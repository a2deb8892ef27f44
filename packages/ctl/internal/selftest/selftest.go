// Package selftest finds out, with two pods on each PF, what a server's NICs can do and what they enforce.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

// Verdict is the outcome of one check.
type Verdict string

// A NIC that enforces nothing can still run pods, so only Failed fails the test.
const (
	OK          Verdict = "ok"
	Failed      Verdict = "failed"
	Enforced    Verdict = "enforced"
	NotEnforced Verdict = "not enforced"
	Untested    Verdict = "untested"
)

// Result is one check of one pool.
type Result struct {
	Pool    string  `json:"pool"`
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// Node is what is tested.
type Node struct {
	Config   config.Config
	Describe func(context.Context) (nodeapi.Node, error)
	// Begin is told of each pool.
	Begin func(pool string)
}

// test is that of one pool.
type test struct {
	Node
	runtime         *testpod.Runtime
	asker, answerer place
	// fullRate is in Mbit/s.
	fullRate float64
}

// Run tests the named pools, or with none all.
func (n Node) Run(ctx context.Context, pools []string) (results []Result, _ error) {
	node, err := n.Describe(ctx)
	if err != nil {
		return nil, err
	}
	if pools, err = choosePools(node, pools); err != nil {
		return nil, err
	}
	unlock, err := lock.Take(networkFolder, errors.New("another selftest is under way"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	runtime, err := testpod.Connect()
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	for _, pool := range pools {
		n.Begin(pool)
		t := &test{Node: n, runtime: runtime}
		found, err := t.run(ctx, pool)
		cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*n.Config.Timeouts.Call)
		err = errors.Join(err, context.Cause(ctx), runtime.Clear(cleanUp, testpod.Selftest))
		if cancel(); err != nil {
			return nil, err
		}
		results = append(results, found...)
	}
	return results, nil
}

func choosePools(node nodeapi.Node, named []string) (all []string, _ error) {
	for _, vf := range node.VFs {
		if vf.MediatedType == "" && !slices.Contains(all, vf.Pool) {
			all = append(all, vf.Pool)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("the node has no pool: see `fastiovctl check`")
	}
	for _, pool := range named {
		if !slices.Contains(all, pool) {
			return nil, fmt.Errorf("there is no pool %.80q; accepted: %q", pool, all)
		}
	}
	if len(named) > 0 {
		return named, nil
	}
	return all, nil
}

func (t *test) run(ctx context.Context, pool string) (results []Result, _ error) {
	if err := errors.Join(t.runtime.Clear(ctx, testpod.Selftest), t.runtime.ImportImage(ctx)); err != nil {
		return nil, err
	}
	node, err := t.Describe(ctx)
	if err != nil {
		return nil, err
	}
	var free []string
	obstacle := "it needs two free VFs"
	for _, vf := range node.VFs {
		if vf.Pool == pool && vf.Reason != "" {
			obstacle = "it needs two free VFs: " + vf.Reason
		} else if vf.Pool == pool && vf.State.Leasable() {
			free = append(free, vf.Address)
		}
	}
	if len(free) < 2 {
		return []Result{{pool, checks[0].name, Failed, obstacle}}, nil
	}
	t.asker.vf, t.answerer.vf = free[0], free[1]
	for _, check := range checks {
		verdict, detail, err := check.run(t, ctx)
		if err != nil {
			// Without its pods, no later check would mean anything.
			return append(results, Result{pool, check.name, Failed, err.Error()}), nil
		}
		results = append(results, Result{pool, check.name, verdict, detail})
	}
	return results, nil
}
