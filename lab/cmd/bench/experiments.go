package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The states of the free pool.
const (
	clean = "clean"
	dirty = "dirty"
	churn = "churn"
)

// load is what a burst asks of the node.
type load struct {
	Pods      int    `json:"pods"`
	MemoryMiB int    `json:"memory_mib"`
	Pages     string `json:"pages"`
	Workload  string `json:"workload"`
}

// trial is a kind of burst. Only trials of one experiment can be compared.
type trial struct {
	Experiment string `json:"experiment"`
	Variant    string `json:"variant"`
	load
}

// experiment has its own node and its own baselines. Each of its rounds runs its trials in turn.
type experiment struct {
	name, question string
	rounds         int
	trials         []trial
}

var (
	usual      = load{14, 512, clean, "ping"}
	usualDirty = load{14, 512, dirty, "ping"}
	usualChurn = load{14, 512, churn, "ping"}
	touchDirty = load{14, 512, dirty, "touch"}
	halfBurst  = load{7, 512, clean, "ping"}
	fullNode   = load{200, 64, clean, "ping"}
	fifty      = load{50, 128, clean, "ping"}
	small      = load{14, 128, clean, "ping"}
	oneTestpmd = load{1, 128, clean, testpmd}
	tenthFull  = load{20, 64, clean, "ping"}
)

func ofSize(memoryMiB int, pages string) load { return load{3, memoryMiB, pages, "ping"} }

// cross gives each of the loads to each of the variants.
func cross(variants string, loads ...load) (trials []trial) {
	for _, l := range loads {
		for variant := range strings.FieldsSeq(variants) {
			trials = append(trials, trial{Variant: variant, load: l})
		}
	}
	return trials
}

func sizeSweep(pages string) (loads []load) {
	for memoryMiB := 256; memoryMiB <= 2048; memoryMiB *= 2 {
		loads = append(loads, ofSize(memoryMiB, pages))
	}
	return loads
}

// functionSweep has each function at two concurrencies and two sizes.
func functionSweep(names string) (loads []load) {
	for name := range strings.FieldsSeq(names) {
		loads = append(loads, load{2, 512, clean, name}, load{6, 512, clean, name}, load{2, 1024, clean, name}, load{6, 1024, clean, name})
	}
	return loads
}

func alone(workload string) load { return load{1, 512, clean, workload} }

// experiments begins with the default one.
var experiments = []experiment{
	{"burst", "what does a VF add to a burst of pods?", 2, cross("no-net fastiov vanilla stock", usual)},
	// These rounds give the 100 samples of a p99.
	{"tail", "and to its slowest pods?", 8, cross("no-net fastiov", usual)},
	{"quick", "and to a burst that a small machine holds?", 6, cross("no-net fastiov vanilla", halfBurst)},
	{"ablation", "what does each part of the fast path give?", 3,
		cross("fastiov no-A open-reset no-L whole-map no-S no-template no-D vanilla", usual)},
	{"baselines", "and what do the alternatives?", 3, cross("fastiov stock rebind vanilla prezero-10 prezero-50 prezero-100", usual)},
	{"confinement", "what does QEMU's jail cost?", 12, cross("fastiov unconfined", halfBurst)},
	{"dirty", "what if no page has been zeroed yet?", 3, cross("stock fastiov", usualDirty, touchDirty)},
	{"churn", "and if a full node's pods are replaced without pause?", 3, cross("stock fastiov", usualChurn)},
	{"concurrency", "how does a start grow with the burst?", 3,
		cross("no-net fastiov vanilla stock", load{1, 512, clean, "ping"}, load{3, 512, clean, "ping"}, halfBurst, usual)},
	// The baselines zero every page, whatever its state.
	{"memory", "how does a start grow with the pod?", 3,
		slices.Concat(cross("fastiov vanilla stock", sizeSweep(clean)...), cross("fastiov", sizeSweep(dirty)...))},
	{"functions", "how soon is a short function done?", 2, cross("fastiov stock vanilla", functionSweep("thumbnail compression search")...)},
	{"inference", "and a long one?", 1, cross("fastiov stock vanilla", functionSweep("inference")...)},
	{"throughput", "is a pod as fast once it runs?", 3, cross("fastiov vanilla stock", alone("iperf3-send"), alone("iperf3-receive"), alone("tinymembench"))},
	{"warm", "what does a warm guest save?", 3, cross("no-net fastiov warm warm-sized", usual)},
	{"networks", "how does a VF's start compare with a software network's?", 3, cross("no-net fastiov ipvtap ipvtap-pooled veth ipvlan", usual)},
	{"traffic", "and its speed?", 2, cross("fastiov ipvtap veth ipvlan", alone("iperf3-send"), alone("iperf3-receive"), alone("latency"))},
	{"pooling", "what do spare devices save?", 3, cross("no-net ipvtap ipvtap-pooled", fifty)},
	{"limits", "what do limits on starts save?", 3, cross("ipvtap-unlimited ipvtap ipvtap-tuned", fifty)},
	{"combined", "and both together?", 3, cross("ipvtap-unlimited ipvtap-pooled-tuned", fifty)},
	{"pools", "what do the pools cost?", 3, cross("fastiov warm ipvtap-pooled tenants-1", load{14, 128, clean, "idle"})},
	{"tenants", "how does a start grow with the tenants, and with their rules?", 2, cross("no-net tenants-1 tenants-4 tenants-16 rules-16 rules-256", small)},
	{"dpdk", "how soon does a network function forward?", 3, cross("fastiov stock rebind plain plain-stock plain-rebind", oneTestpmd)},
	{"scale", "what does a VF add at 200 pods?", 1, slices.Concat(cross("fastiov", tenthFull), cross("no-net fastiov stock vanilla", fullNode), cross("fastiov", tenthFull))},
}

func chooseExperiments(full bool, only string) ([]experiment, error) {
	if full && only == "" {
		return experiments, nil
	}
	var names []string
	for _, e := range experiments {
		if e.name == cmp.Or(only, experiments[0].name) {
			return []experiment{e}, nil
		}
		names = append(names, e.name)
	}
	return nil, fmt.Errorf("there is no experiment named %q; accepted: %s", only, strings.Join(names, ", "))
}

// withVariants gives the experiment's loads to other variants, whose names have commas between them.
func (e experiment) withVariants(list string) (experiment, error) {
	names := strings.Split(list, ",")
	var loads []load
	for _, t := range e.trials {
		if !slices.Contains(loads, t.load) {
			loads = append(loads, t.load)
		}
	}
	for _, name := range names {
		v, known := variants[name]
		if !known {
			return e, fmt.Errorf("there is no variant named %q; accepted: %s", name, strings.Join(slices.Sorted(maps.Keys(variants)), ", "))
		}
		if name == kataVariant {
			return e, errors.New("--kata adds the variant kata, beside fastiov")
		}
		if (v.network == noNetwork || v.network == tenant) && slices.ContainsFunc(loads, func(l load) bool { return l.isFunction() || l.isMeter() }) {
			return e, fmt.Errorf("the experiment %s needs a network with the peer on it, and %s has none", e.name, name)
		}
		if forwards := loads[0].Workload == testpmd; forwards && (v.network != overVF || v.pooled) || !forwards && v.handler == plainHandler {
			return e, fmt.Errorf("the experiment %s does not suit %s: dpdk needs a cold pod with a VF, and only it has plain containers", e.name, name)
		}
		if v.pooled && slices.ContainsFunc(loads, func(l load) bool { return l.Pages == churn }) {
			return e, fmt.Errorf("the experiment %s leaves %s no idle time to refill its pool", e.name, name)
		}
	}
	e.trials = cross(strings.Join(names, " "), loads...)
	return e, nil
}

// withPods gives each of the experiment's bursts another size.
func (e experiment) withPods(pods int) experiment {
	var trials []trial
	for _, t := range e.trials {
		if t.Workload != testpmd {
			t.Pods = pods
		}
		if !slices.Contains(trials, t) {
			trials = append(trials, t)
		}
	}
	e.trials = trials
	return e
}

// needs returns the most pods, VFs and guest memory of any one trial.
func (e experiment) needs() (pods, vfs, poolMiB int) {
	for _, t := range e.trials {
		if t.Variant == kataVariant {
			t.MemoryMiB += kataBaseMiB
		}
		if t.Workload == testpmd {
			t.MemoryMiB += 7 * (testpmdMiB + 2)
		}
		v := variants[t.Variant]
		if v.network == overVF {
			vfs = max(vfs, t.Pods)
		}
		pods, poolMiB = max(pods, t.Pods+v.tenants), max(poolMiB, t.Pods*t.MemoryMiB+v.tenants*residentMiB)
	}
	return pods, vfs, poolMiB
}
