// demo boots a lab node, starts a pod on each of its VFs at once, shows what happened, and shuts down.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const pods = 7

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	if err := lab.Up(ctx, machine.Options{MemoryBytes: 4 << 30, Progress: os.Stdout}); err != nil {
		return err
	}
	defer func() {
		fmt.Println("\nShutting the node down")
		err = errors.Join(err, lab.Down(context.WithoutCancel(ctx)))
	}()
	host := node.Node{Shell: lab}

	fmt.Printf("\nStarting %d pods at once. Each pings the peer outside the node.\n\n", pods)
	samples, err := host.Burst(ctx, burst.Request{Pods: pods, MemoryMiB: 256, Script: node.PingPeer})
	if err = errors.Join(err, node.Failures(samples)); err != nil {
		return err
	}
	if err := showTraffic(ctx, lab, samples); err != nil {
		return err
	}
	timeline, err := host.Run(ctx, "fastiovctl timeline", nil)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s\n", timeline)
	if lab.Accelerator() == "tcg" {
		fmt.Println("\nThis CPU has no hardware virtualisation, so the node was emulated: expect tens of times less on a server.")
	}
	return host.RemovePods(ctx)
}

// showTraffic checks each pod against the peer's view: its packets must have come from its own VF's MAC.
func showTraffic(ctx context.Context, lab *machine.Lab, samples []burst.Sample) error {
	vfs, err := node.Node{Shell: lab}.VFs(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "POD\tADDRESS\tVF\tMAC SEEN BY THE PEER\tREADY\tREPLY")
	for _, sample := range samples {
		index := slices.IndexFunc(vfs, func(vf node.VF) bool { return vf.SandboxID == sample.SandboxID })
		if index < 0 {
			return fmt.Errorf("%s has no VF", sample.Name)
		}
		vf := vfs[index]
		neighbour, err := lab.PeerCommand(ctx, "ip", "neighbour", "show", sample.IP).Output()
		if err != nil || !strings.Contains(string(neighbour), vf.MAC) {
			return errors.Join(fmt.Errorf("the peer knows %s as %q, and its VF has the MAC %s", sample.Name, neighbour, vf.MAC), err)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.1f s\t%s\n", sample.Name, sample.IP, vf.Address, vf.MAC, sample.ReadySeconds, sample.Line)
	}
	return table.Flush()
}
