package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/frames"
	"fastiov/lab/node"
)

// testpmd is the workload that is ready at its first forwarded frame. Its pool has 7 VFs, each with testpmdMiB of huge pages.
const testpmd, testpmdMiB = "testpmd", 64

// forwarding has the parts of a network function's start.
type forwarding struct {
	// Lease is the stage cni, and Attach what a guest then does for the device alone.
	Lease      float64 `json:"lease_ms"`
	Attach     float64 `json:"attach_ms"`
	GenericEAL float64 `json:"generic_eal_ms"`
	VendorEAL  float64 `json:"vendor_eal_ms"`
	Mbufs      float64 `json:"mbuf_ms"`
	Configure  float64 `json:"configure_ms"`
	Rest       float64 `json:"rest_ms"`
	// Resets are the host's. A guest that asks for one waits as long again.
	Resets      float64 `json:"resets"`
	ResetMillis float64 `json:"reset_ms"`
}

func (f *forwarding) fields() []*float64 {
	return []*float64{&f.Lease, &f.Attach, &f.GenericEAL, &f.VendorEAL, &f.Mbufs, &f.Configure, &f.Rest, &f.Resets, &f.ResetMillis}
}

func (f *forwarding) addShareOf(other forwarding, shares int) {
	for i, field := range other.fields() {
		*f.fields()[i] += *field / float64(shares)
	}
}

func (f *forwarding) describe() string {
	return fmt.Sprintf("ms: lease %.0f, attach %.0f, generic EAL %.0f, vendor EAL %.0f, mbufs %.0f, configuration %.0f, rest %.0f; %.1f resets take %.0f",
		f.Lease, f.Attach, f.GenericEAL, f.VendorEAL, f.Mbufs, f.Configure, f.Rest, f.Resets, f.ResetMillis)
}

// readStages takes the line of the image's program forward, and the pod's timeline.
func (f *forwarding) readStages(line string, timelines []node.Timeline) error {
	var at [6]float64
	if _, err := fmt.Sscanf(line, "forwarding %f %f %f %f %f %f", &at[0], &at[1], &at[2], &at[3], &at[4], &at[5]); err != nil {
		return fmt.Errorf("testpmd's stages in %q: %w", line, err)
	}
	for i, stage := range []*float64{&f.GenericEAL, &f.VendorEAL, &f.Mbufs, &f.Configure, &f.Rest} {
		*stage = 1000 * (at[i+1] - at[i])
	}
	for _, timeline := range timelines {
		for _, stage := range timeline.Stages {
			if sum := map[string]*float64{"cni": &f.Lease, "dma-map": &f.Attach, "vf-driver": &f.Attach}[stage.Name]; sum != nil {
				*sum += float64(stage.End-stage.Start) / 1e6
			}
		}
	}
	return nil
}

const (
	stopTracing = "cd /sys/kernel/tracing; : >set_event; : >kprobe_events; : >trace"
	traceResets = stopTracing + "; printf '%s\n' 'p:began pcie_flr' 'r:ended pcie_flr' >kprobe_events; echo 1 >events/kprobes/enable"
	sumResets   = `sed -nE 's/.* ([0-9.]+): (began|ended):.*/\2 \1/p' /sys/kernel/tracing/trace |
		awk '/began/ {sum -= $2} /ended/ {sum += $2; count++} END {print count + 0, 1000 * sum}'; ` + stopTracing
)

// measureForwarding times the second of two starts. The first has a template made, and fills the caches.
func (b *bench) measureForwarding(ctx context.Context, t trial) (m measurement, err error) {
	v := variants[t.Variant]
	if err := b.become(ctx, v, t.load); err != nil {
		return m, err
	}
	if _, err := b.Run(ctx, "plain-pods on", nil); err != nil {
		return m, err
	}
	defer func() {
		_, off := b.Run(ctx, "plain-pods off", nil)
		err = errors.Join(err, off, b.dropTranslations(ctx))
	}()
	for range 2 {
		if m, err = b.startTestpmd(ctx, t); err != nil {
			break
		}
	}
	return m, err
}

func (b *bench) startTestpmd(ctx context.Context, t trial) (m measurement, err error) {
	v := variants[t.Variant]
	m.trial, m.Started = t, 1
	if v.rebind {
		if err := b.giveVFsTo(ctx, "igbvf"); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, b.giveVFsTo(ctx, "vfio-pci")) }()
	}
	var wire *frames.Wire
	if err := errors.Join(b.preparePages(ctx, t), b.asPeer(func() (err error) { wire, err = frames.Open("peer"); return err })); err != nil {
		return m, err
	}
	defer wire.Close()
	before, err := b.readUsage(ctx)
	if _, tracing := b.Run(ctx, traceResets, nil); err != nil || tracing != nil {
		return m, errors.Join(err, tracing)
	}
	offering, stop := context.WithCancel(ctx)
	defer stop()
	go wire.Offer(offering)
	began := readTicks()
	m.Samples, err = b.Burst(ctx, burst.Request{
		Pods: 1, MemoryMiB: t.MemoryMiB, Handler: v.handler, Image: burst.DPDKImage, Direct: true, Script: "forward " + wire.MAC.String(),
	})
	stop()
	m.Steal = readTicks().stolenSince(began)
	resets, tracing := b.Run(ctx, sumResets, nil)
	if err = errors.Join(err, tracing, node.Failures(m.Samples)); err != nil {
		return m, err
	}
	_, err = fmt.Fscan(strings.NewReader(resets), &m.Forwarding.Resets, &m.Forwarding.ResetMillis)
	timelines, listing := b.Timelines(ctx)
	m.Timelines = timelines
	err = errors.Join(err, listing, m.Forwarding.readStages(m.Samples[0].Line, timelines), b.RemovePods(ctx), b.WaitIdle(ctx))
	after, reading := b.readUsage(ctx)
	m.CPUSeconds = after.cpuSeconds - before.cpuSeconds
	return m, errors.Join(err, reading)
}
