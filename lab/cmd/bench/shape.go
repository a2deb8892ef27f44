package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/pelletier/go-toml/v2"

	"fastiov/lab/node"
)

// object is a table of node.toml, or a CNI plugin's keys.
type object = map[string]any

// warmMiB is the size at which a warm guest waits by default.
const warmMiB = 128

// shape is all that a node is given to become a variant, besides its network list.
type shape struct {
	settings node.Settings
	config   string
	bridged  bool
	// warm and spare are the sizes of the pools.
	warm, spare int
}

// shapeFor sizes the variant's pools for one burst.
func (b *bench) shapeFor(v variant, l load) (shape, error) {
	tables := object{}
	if err := toml.Unmarshal([]byte(cmp.Or(b.ownConfig, node.LabTimeouts)), &tables); err != nil {
		return shape{}, fmt.Errorf("reading node.toml: %w", err)
	}
	s := shape{settings: v.settings, bridged: v.network == veth}
	s.settings.HugePages = b.hugePages
	delete(tables, "warm")
	delete(tables, "software_network")
	switch {
	case v.pooled && v.network == overVF:
		s.warm = l.Pods
		warm := object{"min_guests": l.Pods, "max_guests": l.Pods, "memory": fmt.Sprint(min(warmMiB, l.MemoryMiB), "MiB")}
		if v.sized {
			warm["memory"], warm["max_vcpus"] = fmt.Sprint(l.MemoryMiB, "MiB"), 1
		}
		tables["warm"] = warm
	case v.pooled:
		s.spare = l.Pods
	}
	if networks := b.softwareNetworks(v, s.spare); networks != nil {
		tables["software_network"] = networks
	}
	if l.Workload == testpmd {
		tables["pool"] = []object{{"pf": b.uplink, "device_files": true, "huge_pages_each": fmt.Sprint(testpmdMiB, "MiB")}}
	}
	switch v.limits {
	case noLimits:
		tables["admission"] = object{"limits": "none"}
	case tunedLimits:
		// Until the variant has been tuned, this is empty.
		admission := object{}
		maps.Copy(admission, b.tuned[v])
		tables["admission"] = admission
	}
	config, err := toml.Marshal(tables)
	s.config = string(config)
	return s, err
}

// become gives the node a variant's settings and network. Its warm pool stays empty until fillPools.
func (b *bench) become(ctx context.Context, v variant, l load) error {
	s, err := b.shapeFor(v, l)
	if err != nil {
		return err
	}
	if err := b.setNetwork(ctx, v, 1); err != nil || s == b.applied {
		return err
	}
	// A link serves a bridge or ipvtap devices, and never both.
	script := "systemctl stop fastiov-warm"
	if b.applied.bridged {
		script += "; [ ! -e /sys/class/net/" + bridge + " ] || ip link delete " + bridge
	}
	if _, err := b.Run(ctx, script, nil); err != nil {
		return err
	}
	b.applied, b.Config = s, s.config
	if err := b.Apply(ctx, s.settings); err != nil {
		return err
	}
	if s.bridged {
		return b.addBridge(ctx)
	}
	if wanted := v.network == tenant; wanted != b.switchRuns {
		// This starts or stops Open vSwitch.
		b.switchRuns = wanted
		_, err = b.Run(ctx, "fastiovctl config apply", nil)
	}
	return err
}

// tidy leaves a lab as its next user expects it: with no bridge on its PF, and its warm pool's service running.
func (b *bench) tidy(ctx context.Context) error {
	err := errors.Join(b.RemovePods(ctx), b.become(ctx, variant{}, load{}))
	if err == nil {
		_, err = b.Run(ctx, "systemctl start fastiov-warm", nil)
	}
	return err
}
