package main

import (
	"context"
	"errors"
	"fmt"
)

// limits says where a variant's limits on starts come from.
type limits int

const (
	// ownLimits are the lab's defaults, or whatever a real node has.
	ownLimits limits = iota
	noLimits
	tunedLimits
)

// tuningPods keeps a search within minutes. The paper found that limits hold for other sizes of burst.
const tuningPods = 14

// stageLimits is `limits` in the node's status.
type stageLimits struct {
	Starts int `json:"starts"`
	CNI    int `json:"cni"`
	VMM    int `json:"vmm"`
	Setup  int `json:"setup"`
	Create int `json:"create"`
}

// table returns node.toml's [admission] for just these limits.
func (l stageLimits) table() object {
	admission := object{"limits": "default"}
	for stage, limit := range map[string]int{"starts": l.Starts, "cni": l.CNI, "vmm": l.VMM, "setup": l.Setup, "create": l.Create} {
		if limit > 0 {
			admission["concurrent_"+stage] = limit
		}
	}
	return admission
}

// tune has the node search for a variant's limits, from the defaults. They then go into that variant's node.toml, and reach no other.
func (b *bench) tune(ctx context.Context, t trial) error {
	v := variants[t.Variant]
	if v.limits != tunedLimits || b.tuned[v] != nil {
		return nil
	}
	t.Pods = max(2, min(t.Pods, tuningPods))
	fmt.Printf("Tuning %s with bursts of %d pods\n", t.Variant, t.Pods)
	if err := errors.Join(b.become(ctx, v, t.load), b.rest(ctx)); err != nil {
		return err
	}
	const reset = "fastiovctl tune --reset >/dev/null"
	said, err := b.Run(ctx, fmt.Sprintf("%s; fastiovctl tune --network node --pods %d --memory %dMiB --trials %d --rounds 3 2>&1",
		reset, t.Pods, t.MemoryMiB, b.tuningTrials), nil)
	if err != nil {
		return err
	}
	fmt.Println(said)
	status, err := b.status(ctx)
	if err == nil {
		b.tuned[v] = status.Limits.table()
		_, err = b.Run(ctx, reset, nil)
	}
	return errors.Join(err, b.dropTranslations(ctx))
}
