// Package metrics describes a node to Prometheus.
package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"fastiov/packages/ctl/internal/health"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/ctl/internal/usage"
	"fastiov/packages/internal/nodeapi"
)

// Snapshot is a node at one moment. A part that could not be had is nil, and its metrics are left out.
type Snapshot struct {
	Version string
	Checks  []health.Check
	Node    *nodeapi.Node
	Stages  map[string]nodeapi.Histogram
	Update  *update.Status
	Pods    []usage.Pod
}

// Collector takes a snapshot for each scrape.
type Collector func() Snapshot

// Describe sends nothing, as the set of metrics varies.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(to chan<- prometheus.Metric) {
	s, out := c(), output(to)
	out.gauge("info", "The running version.", 1, prometheus.Labels{"version": s.Version})
	for _, check := range s.Checks {
		out.gauge("check_ok", "Whether a check of `fastiovctl check` passes.", truth(check.OK), prometheus.Labels{"check": check.Name})
	}
	if s.Node != nil {
		out.node(*s.Node)
	}
	if s.Update != nil {
		out.update(*s.Update)
	}
	out.pods(s.Pods)
	for stage, histogram := range s.Stages {
		out.stage(stage, histogram)
	}
}

type output chan<- prometheus.Metric

func truth(value bool) float64 { return map[bool]float64{true: 1}[value] }

func (o output) gauge(name, help string, value float64, labels prometheus.Labels) {
	o.metric(prometheus.GaugeValue, name, help, value, labels)
}

// metric leaves out one whose label is not valid text.
func (o output) metric(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("fastiov_"+name, help, nil, labels), kind, value); err == nil {
		o <- metric
	}
}

func (o output) node(node nodeapi.Node) {
	o.gauge("pods", "Pods that have a guest.", float64(len(node.Pods)), nil)
	o.gauge("starts_running", "Pods that are starting.", float64(node.Starts.Running), nil)
	o.gauge("starts_queued", "Pods that wait for their turn to start.", float64(node.Starts.Queued), nil)
	o.gauge("guest_memory_bytes", "The huge pages that guests live in.", float64(node.Memory.TotalBytes), nil)
	o.gauge("guest_memory_free_bytes", "What further guests can have.", float64(node.Memory.FreeBytes), nil)
	o.gauge("guest_memory_clean_bytes", "Untouched huge pages that fastiovd has zeroed.", float64(node.Memory.KnownZeroBytes), nil)
	o.gauge("warm_guests", "Warm guests that a pod can claim.", float64(node.Warm.Ready), nil)
	o.gauge("warm_guests_wanted", "What the forecast asks of the warm pool.", float64(node.Warm.Wanted), nil)
	o.metric(prometheus.CounterValue, "warm_hits_total", "Pods that got a warm guest.", float64(node.Warm.Hits), nil)
	o.metric(prometheus.CounterValue, "warm_misses_total", "Pods that would have fitted a warm guest, and found none.", float64(node.Warm.Misses), nil)
	pools := map[string]map[nodeapi.State]float64{}
	for _, vf := range node.VFs {
		if pools[vf.Pool] == nil {
			pools[vf.Pool] = map[nodeapi.State]float64{nodeapi.Free: 0, nodeapi.Leased: 0, nodeapi.InUse: 0, nodeapi.Releasing: 0, nodeapi.Quarantined: 0, nodeapi.Warm: 0}
		}
		pools[vf.Pool][vf.State]++
	}
	for pool, counts := range pools {
		for state, count := range counts {
			o.gauge("vfs", "VFs, by pool and state.", count, prometheus.Labels{"pool": pool, "state": string(state)})
		}
	}
}

func (o output) update(s update.Status) {
	for _, phase := range []update.Phase{update.Idle, update.Staged, update.Trial} {
		o.gauge("update_phase", "1 for the phase of `fastiovctl update status`.", truth(phase == s.Phase), prometheus.Labels{"phase": string(phase)})
	}
	if d, found := s.LastDeparture(); found {
		o.gauge("update_given_up", "The other slot's version, if the node has given that up.", 1,
			prometheus.Labels{"version": d.Version, "rejected": strconv.FormatBool(d.Rejected)})
	}
	if !s.CheckedAt.IsZero() {
		o.gauge("update_checked_timestamp_seconds", "When the source last offered a signed release.", float64(s.CheckedAt.Unix()), nil)
	}
}

func (o output) stage(name string, histogram nodeapi.Histogram) {
	buckets := map[float64]uint64{}
	for i, bound := range nodeapi.StageBounds {
		buckets[bound] = histogram.Buckets[i]
	}
	description := prometheus.NewDesc("fastiov_start_stage_seconds", "How long each stage of pods' starts took.", nil, prometheus.Labels{"stage": name})
	if metric, err := prometheus.NewConstHistogram(description, histogram.Count, histogram.Seconds, buckets); err == nil {
		o <- metric
	}
}
