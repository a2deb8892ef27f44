package main

import (
	"context"
	"errors"
	"fmt"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

const (
	podsPerBurst = 7
	podMemoryMiB = 512
)

type variant struct {
	name      string
	settings  node.Settings
	noNetwork bool
}

var variants = []variant{
	{name: "no-net", noNetwork: true},
	{name: "vanilla", settings: node.Settings{SharedDeviceSet: true, MapImage: true, EagerZeroing: true, SynchronousDriver: true}},
	{name: "fastiov"},
	{name: "no-template", settings: node.Settings{NoTemplates: true}},
}

// measurement is one burst, from an idle node to an idle node.
type measurement struct {
	Variant     string          `json:"variant"`
	Round       int             `json:"round"`
	CPUSeconds  float64         `json:"cpu_s"`
	OverheadMiB float64         `json:"overhead_mib"`
	Samples     []burst.Sample  `json:"samples"`
	Timelines   []node.Timeline `json:"timelines"`
}

// measure interleaves the variants, so that a drift in the machine's speed reaches all alike.
// Each round begins with another, or a stall that recurs once a round would always hit the same.
func measure(ctx context.Context, host node.Node, rounds int) ([]measurement, error) {
	// The first pod has the template made, and the burst fills the caches.
	fmt.Println("Warming the node up")
	for _, pods := range []int{1, podsPerBurst} {
		samples, err := host.Burst(ctx, burst.Request{Pods: pods, MemoryMiB: podMemoryMiB, Script: node.PingPeer})
		if err := errors.Join(err, node.Failures(samples), host.RemovePods(ctx), host.WaitIdle(ctx)); err != nil {
			return nil, err
		}
	}
	var all []measurement
	for round := 1; round <= rounds; round++ {
		for turn := range variants {
			variant := variants[(turn+round-1)%len(variants)]
			m, err := variant.measure(ctx, host)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", variant.name, err)
			}
			m.Round = round
			all = append(all, m)
			fmt.Printf("Round %d of %d, %-12s mean ready_s %.1f\n", round, rounds, variant.name+":", summarise(variant.name, []measurement{m}).Ready.Mean)
			if err := node.Failures(m.Samples); err != nil {
				fmt.Println(err)
			}
		}
	}
	return all, nil
}

func (v variant) measure(ctx context.Context, host node.Node) (m measurement, err error) {
	m.Variant = v.name
	request, network, devices := burst.Request{Pods: podsPerBurst, MemoryMiB: podMemoryMiB, Script: node.PingPeer}, map[string]any{}, 1
	if v.noNetwork {
		request.Script, network["device"], devices = "echo ready", "none", 0
	}
	if err := errors.Join(host.SetNetwork(ctx, network), host.Apply(ctx, v.settings), host.WaitIdle(ctx)); err != nil {
		return m, err
	}
	before, err := readUsage(ctx, host)
	if err != nil {
		return m, err
	}
	if m.Samples, err = host.Burst(ctx, request); err != nil {
		return m, err
	}
	loaded, err := readUsage(ctx, host)
	if err != nil {
		return m, err
	}
	if m.Timelines, err = host.Timelines(ctx); err != nil {
		return m, err
	}
	if err := errors.Join(checkDevices(ctx, host, devices), host.RemovePods(ctx), host.WaitIdle(ctx)); err != nil {
		return m, err
	}
	after, err := readUsage(ctx, host)
	m.CPUSeconds, m.OverheadMiB = after.cpuSeconds-before.cpuSeconds, before.availableMiB-loaded.availableMiB
	return m, err
}

// checkDevices makes sure that containerd had taken up the variant's network.
func checkDevices(ctx context.Context, host node.Node, want int) error {
	pods, err := host.Pods(ctx)
	for _, pod := range pods {
		if len(pod.Devices) != want {
			return fmt.Errorf("a pod has %d VFs, and should have %d", len(pod.Devices), want)
		}
	}
	return err
}

type usage struct{ cpuSeconds, availableMiB float64 }

// readUsage counts the free pages on each CPU's own list as available: MemAvailable leaves them out,
// and they swing by more than a pod uses. The guests' RAM is in huge pages, which it never includes.
func readUsage(ctx context.Context, host node.Node) (usage, error) {
	text, err := host.Run(ctx, `echo 1 >/proc/sys/vm/stat_refresh
		read -r _ user nice system _ _ irq softirq _ </proc/stat
		kib=0
		while read -r key value _; do
			case $key in MemAvailable:) kib=$((kib + value)) ;; count:) kib=$((kib + 4 * value)) ;; esac
		done < <(cat /proc/meminfo /proc/zoneinfo)
		echo $((user + nice + system + irq + softirq)) $kib`, nil)
	var ticks, kib float64
	if err == nil {
		_, err = fmt.Sscan(text, &ticks, &kib)
	}
	return usage{ticks / 100, kib / 1024}, err
}
