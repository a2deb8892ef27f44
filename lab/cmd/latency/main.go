// latency compares the node itself, an ordinary pod and a dedicated one, and writes out/bench/latency.json. docs/dedicated.md has the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const (
	resultsFile = "out/bench/latency.json"
	image       = "localhost/bench:latest"
	// nodeAddress is given to the PF, so that a ping to the node crosses the same NIC as one to a pod.
	nodeAddress = "198.18.200.1"
	itself      = "node"
	dedicated   = "fastiov-dedicated"
)

// places are the handlers, and the node.
var places = []string{itself, "fastiov", dedicated}

// figures has each round's value of each figure, by its name.
type figures map[string][]float64

func main() {
	rounds := flag.Int("rounds", 3, "how often each place is measured")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *rounds)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "latency:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int) (err error) {
	if rounds < 1 || flag.NArg() > 0 {
		return errors.New("usage: latency [--rounds N], with N at least 1")
	}
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	if !lab.Running() {
		defer func() { err = errors.Join(err, lab.Down(context.WithoutCancel(ctx))) }()
		config := []byte("memory.huge_pages = '256MiB'\ndedicated.cpus = '2-3'\n")
		if err := lab.UpDedicated(ctx, machine.Options{CPUs: 4, MemoryBytes: 2 << 30, Config: config, Progress: os.Stdout}); err != nil {
			return err
		}
	}
	b := bench{node.Node{Shell: lab}, lab}
	if err := b.prepare(ctx); err != nil {
		return err
	}
	results := map[string]figures{}
	for round := range rounds {
		for _, place := range places {
			if results[place] == nil {
				results[place] = figures{}
			}
			fmt.Printf("Round %d of %d: %s\n", round+1, rounds, place)
			if err := b.measure(ctx, place, results[place]); err != nil {
				return fmt.Errorf("%s: %w", place, err)
			}
		}
	}
	text, err := json.MarshalIndent(map[string]any{"accel": lab.Accelerator(), "places": results}, "", " ")
	if err = errors.Join(err, os.MkdirAll("out/bench", 0o755), os.WriteFile(resultsFile, text, 0o644)); err != nil {
		return err
	}
	return report(results)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func report(results map[string]figures) error {
	fmt.Printf("\n%-34s", "median (least to most)")
	for _, place := range places {
		fmt.Printf("%-29s ", place)
	}
	for _, name := range slices.Sorted(maps.Keys(results[dedicated])) {
		fmt.Printf("\n%-34s", name)
		for _, place := range places {
			cell := "-"
			if values := results[place][name]; values != nil {
				cell = fmt.Sprintf("%.5g (%.5g to %.5g)", median(values), slices.Min(values), slices.Max(values))
			}
			fmt.Printf("%-29s ", cell)
		}
	}
	if halts := slices.Max(results[dedicated][haltsInLife]); halts > 0 {
		return fmt.Errorf("the target is missed: a dedicated pod had %.0f HLT exits", halts)
	}
	fmt.Println("\n\nThe target is met: no dedicated pod had a HLT exit.")
	return nil
}

type bench struct {
	node.Node
	lab *machine.Lab
}

// prepare gives the node the pods' image, and that image's cyclictest.
func (b bench) prepare(ctx context.Context) error {
	archive, err := os.Open("out/bench-image.tar")
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = b.Run(ctx, `mkdir -p /var/tmp/bench; cd /var/tmp/bench; cat >image.tar; tar -xOf image.tar layer.tar | tar -x
		ctr --namespace k8s.io images import --local image.tar
		ip address replace `+nodeAddress+`/16 dev $(fastiovctl vfs | awk 'END { print $3 }')`, archive)
	return err
}

// enter returns the address of a place, and the words that come before a command there. A pod has two vCPUs.
func (b bench) enter(ctx context.Context, place string) (address, prefix, sandboxID string, _ error) {
	if place == itself {
		// On the dedicated cores, which are the best that the node has.
		return nodeAddress, "systemd-run --quiet --scope --slice latency.slice taskset --cpu-list 2,3 " +
			"env PATH=/var/tmp/bench/bin LD_LIBRARY_PATH=/var/tmp/bench/lib/x86_64-linux-gnu ", "", nil
	}
	pods, err := b.Burst(ctx, burst.Request{Pods: 1, MemoryMiB: 192, CPUs: 2, Handler: place, Image: image, Tools: true, Script: "echo ready"})
	if err = errors.Join(err, node.Failures(pods)); err != nil {
		return "", "", "", err
	}
	_, err = b.Run(ctx, "while compgen -G '/run/fastiov/templates/wanted/*'; do sleep 1; done", nil)
	return pods[0].IP, strings.Join([]string{"crictl exec", pods[0].ContainerID, ""}, " "), pods[0].SandboxID, err
}
