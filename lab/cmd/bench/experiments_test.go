package main

import (
	"slices"
	"strings"
	"testing"
)

func named(t *testing.T, name string) experiment {
	chosen, err := chooseExperiments(false, name)
	if err != nil {
		t.Fatal(err)
	}
	return chosen[0]
}

func TestOtherVariantsGetEachOfAnExperimentsLoadsOnce(t *testing.T) {
	got, err := named(t, "dirty").withVariants("no-net,no-D")
	want := []trial{{"", "no-net", usualDirty}, {"", "no-D", usualDirty}, {"", "no-net", touchDirty}, {"", "no-D", touchDirty}}
	if err != nil || !slices.Equal(got.trials, want) {
		t.Errorf("got %v and %v", got.trials, err)
	}
}

func TestAVariantThatCannotRunIsRefusedByName(t *testing.T) {
	for list, want := range map[string]string{"stock,no-d": `named "no-d"; accepted: fastiov, ipvlan, ipvtap`, "stock,": `named ""`, "no-net": "no-net has none", "rules-16": "rules-16 has none"} {
		if _, err := named(t, "functions").withVariants(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", list, err)
		}
	}
}
