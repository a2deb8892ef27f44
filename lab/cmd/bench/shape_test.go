package main

import (
	"strings"
	"testing"
)

func TestAVariantsNodeTomlHasItsOwnPoolsAndLimitsAndNoOthers(t *testing.T) {
	b := bench{
		site: &site{}, uplink: "eth1", ownConfig: "[warm]\nmax_guests = 9\n[admission]\nconcurrent_starts = 7",
		tuned: map[variant]object{variants["ipvtap-pooled-tuned"]: stageLimits{Starts: 3, VMM: 2}.table()},
	}
	const ipvtapWith = "[[software_network]] kind = 'ipvtap' link = 'eth1' name = 'bench-1' spare = "
	for name, want := range map[string]string{
		"fastiov":             "[admission] concurrent_starts = 7",
		"warm":                "[admission] concurrent_starts = 7 [warm] max_guests = 14 memory = '128MiB' min_guests = 14",
		"ipvtap-unlimited":    "[admission] limits = 'none' " + ipvtapWith + "0",
		"ipvtap-pooled-tuned": "[admission] concurrent_starts = 3 concurrent_vmm = 2 limits = 'default' " + ipvtapWith + "14",
	} {
		got, err := b.shapeFor(variants[name], usual)
		if err != nil || strings.Join(strings.Fields(got.config), " ") != want {
			t.Errorf("%s: got %v and\n%s", name, err, got.config)
		}
	}
}

func TestANodeIsSizedForItsVariantsVFsAndResidents(t *testing.T) {
	for name, want := range map[string][3]int{"pooling": {50, 0, 6400}, "tenants": {30, 0, 2816}, "networks": {14, 14, 7168}} {
		if pods, vfs, poolMiB := named(t, name).needs(); [3]int{pods, vfs, poolMiB} != want {
			t.Errorf("%s: got %d pods, %d VFs and %d MiB", name, pods, vfs, poolMiB)
		}
	}
}

func TestATargetIsJudgedOnItsOwnVariantAndAReportIsNot(t *testing.T) {
	last := func(experiment, variant string, seconds float64) summary {
		return summary{trial: trial{experiment, variant, fifty}, LastReady: seconds}
	}
	for seconds, met := range map[float64]bool{79: true, 81: false} {
		var said strings.Builder
		err := results{Runs: []summary{
			last("limits", "ipvtap-unlimited", 100), last("limits", "ipvtap-tuned", seconds),
			last("combined", "ipvtap-unlimited", 100), last("combined", "ipvtap-pooled-tuned", 150),
		}}.judge(&said)
		if (err == nil) != met || !strings.Contains(said.String(), "ipvtap-pooled-tuned's last_ready_s is 1.50") {
			t.Errorf("got %v and\n%s", err, &said)
		}
	}
}
