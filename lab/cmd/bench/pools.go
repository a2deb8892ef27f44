package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"fastiov/lab/node"
)

// idleSpan is how long full pools are watched.
const idleSpan = 30 * time.Second

// poolCost is that of one warm guest or spare device.
type poolCost struct {
	HostMiB        float64 `json:"host_mib"`
	GuestMiB       float64 `json:"guest_mib"`
	FillCPUSeconds float64 `json:"fill_cpu_s"`
	IdleMilliCPUs  float64 `json:"idle_millicpus"`
}

func (c poolCost) String() string {
	return fmt.Sprintf("each in the pool: %.2f MiB and %.0f of huge pages, %.2f CPU s to make, %.1fm CPU to keep", c.HostMiB, c.GuestMiB, c.FillCPUSeconds, c.IdleMilliCPUs)
}

func (c poolCost) plusShareOf(other poolCost, shares int) poolCost {
	n := float64(shares)
	return poolCost{c.HostMiB + other.HostMiB/n, c.GuestMiB + other.GuestMiB/n, c.FillCPUSeconds + other.FillCPUSeconds/n, c.IdleMilliCPUs + other.IdleMilliCPUs/n}
}

// awaitCount polls a report of fastiovctl until a count in it is reached. The time of that is not the node's.
func (b *bench) awaitCount(ctx context.Context, report, key string, count int) error {
	if count == 0 {
		return nil
	}
	ticks, err := node.Decode[float64](ctx, b.Node, fmt.Sprintf(`until said=$(fastiovctl %s --json); [[ $said == *'"%s": %d,'* ]]; do
			[ $SECONDS -lt $((60 + 20 * %[3]d)) ] || { echo "a pool has not filled: $said $(fastiovctl check)" >&2; exit 1; }
			sleep 2
		done
		set -- $(</proc/$$/stat); echo $((${16} + ${17}))`, report, key, count), nil)
	b.pollSeconds += ticks / 100
	return err
}

// fillPools returns once the warm pool and that of devices are full.
func (b *bench) fillPools(ctx context.Context) error {
	if err := b.switchWarm(ctx, "start"); err != nil {
		return err
	}
	return errors.Join(b.awaitCount(ctx, "status", "ready", b.applied.warm), b.awaitCount(ctx, "networks", "spare", b.applied.spare))
}

// switchWarm starts the pool's refill, or stops that and ends the guests that no pod has.
func (b *bench) switchWarm(ctx context.Context, verb string) (err error) {
	if b.applied.warm > 0 {
		_, err = b.Run(ctx, "systemctl reset-failed 'fastiov-*'; systemctl "+verb+" fastiov-warm", nil)
	}
	return err
}

// rest returns once a node with no pods and no warm guests is idle, and has all its spare devices.
func (b *bench) rest(ctx context.Context) error {
	return errors.Join(b.awaitCount(ctx, "networks", "spare", b.applied.spare), b.WaitIdle(ctx))
}

// costOfPools compares the node with a variant's pools to the same without. With no pool, it gives the floor of each figure.
func (b *bench) costOfPools(ctx context.Context, t trial) (cost poolCost, err error) {
	v, without := variants[t.Variant], variants[t.Variant]
	without.pooled = false
	var empty, full, later usage
	var status nodeStatus
	var since time.Time
	for _, step := range []func() error{
		func() error { return errors.Join(b.become(ctx, without, t.load), b.rest(ctx)) },
		func() (err error) { empty, err = b.readUsage(ctx); return err },
		func() error {
			// The floor pays for the daemon's restart too.
			b.applied.config = ""
			return errors.Join(b.become(ctx, v, t.load), b.fillPools(ctx))
		},
		func() (err error) { status, err = b.status(ctx); return err },
		func() (err error) { since = time.Now(); full, err = b.readUsage(ctx); return err },
		func() error { _, err := b.Run(ctx, fmt.Sprint("sleep ", idleSpan.Seconds()), nil); return err },
		func() (err error) { later, err = b.readUsage(ctx); return err },
	} {
		if err := step(); err != nil {
			return cost, err
		}
	}
	whole := poolCost{
		HostMiB: empty.availableMiB - later.availableMiB, GuestMiB: float64(status.Warm.MemoryBytes >> 20),
		FillCPUSeconds: full.cpuSeconds - empty.cpuSeconds, IdleMilliCPUs: 1000 * (later.cpuSeconds - full.cpuSeconds) / time.Since(since).Seconds(),
	}
	return cost.plusShareOf(whole, t.Pods), errors.Join(b.switchWarm(ctx, "stop"), b.rest(ctx))
}
