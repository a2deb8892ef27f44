package node

import (
	"context"
	"fmt"
	"time"
)

// Network is an entry of `fastiovctl networks --json`.
type Network struct {
	Name   string `json:"name"`
	Spare  int    `json:"spare"`
	Leased []struct {
		Link      string `json:"link"`
		SandboxID string `json:"sandbox_id"`
		MAC       string `json:"mac"`
	} `json:"leased"`
	Problem string `json:"problem"`
}

// AwaitNetwork returns a software network once it has no problem, and so many spare devices.
func (n Node) AwaitNetwork(ctx context.Context, name string, spare int) (Network, error) {
	for {
		networks, err := Decode[[]Network](ctx, n, "fastiovctl networks --json", nil)
		if err != nil {
			return Network{}, err
		}
		for _, network := range networks {
			if network.Name == name && network.Spare == spare && network.Problem == "" {
				return network, nil
			}
		}
		select {
		case <-ctx.Done():
			return Network{}, fmt.Errorf("waiting for %d spare devices on %s, among %+v: %w", spare, name, networks, ctx.Err())
		case <-time.After(time.Second):
		}
	}
}

// StaticAddresses is the "ipam" of a network whose next pod gets these.
func StaticAddresses(addresses ...string) map[string]any {
	var list []map[string]string
	for _, address := range addresses {
		list = append(list, map[string]string{"address": address})
	}
	return map[string]any{"type": "static", "addresses": list}
}
