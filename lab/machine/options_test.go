package machine

import (
	"strings"
	"testing"
)

func TestNodeThatCannotBeHadIsRefusedWithTheLimit(t *testing.T) {
	for limit, options := range map[string]Options{
		"at most 5632M fits": {MemoryBytes: 5633 * mib},
		"at least 1024M":     {MemoryBytes: 512 * mib},
		"0 to 29 PFs":        {PFs: 30},
		"1 or 2 NUMA nodes":  {NUMANodes: 3},
	} {
		if _, err := options.resolve(10 * gib); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("%+v: got %v, want a refusal that says %q", options, err, limit)
		}
	}
}

func TestDefaultNodeFitsWhenItLeavesExactlyThreeGiB(t *testing.T) {
	available, err := availableMemory("MemTotal: 24681188 kB\nMemFree: 1 kB\nMemAvailable:    11010048 kB\n")
	if err != nil {
		t.Fatal(err)
	}
	got, err := Options{}.resolve(available)
	if err != nil || got.PFs != 1 || got.MemoryBytes != 6*gib {
		t.Errorf("got %+v, %v; want one PF and 6 GiB", got, err)
	}
}

func TestSizesAreReadInTheirUsualSpellings(t *testing.T) {
	for text, want := range map[string]int64{"6G": 6 * gib, "6g": 6 * gib, "6Gi": 6 * gib, "1.5GiB": 1536 * mib, "4096MB": 4 * gib} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "6", "G", "0G", "-1G", "NaNG", "InfG", "1e30G", "6GG"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestKVMIsUsedOnlyWhereTheCPUShowsVirtualisation(t *testing.T) {
	for flags, want := range map[string]string{
		"flags : fpu vmx sse":             "kvm",
		"flags : fpu svm\n":               "kvm",
		"flags : fpu svm_lock hypervisor": "tcg",
		"":                                "tcg",
	} {
		if got := accelerator(flags); got != want {
			t.Errorf("%q: got %s, want %s", flags, got, want)
		}
	}
}
