package main

import (
	"io"
	"math"
	"slices"
	"testing"

	"fastiov/lab/internal/burst"
)

func burstOf(variant string, ready ...float64) measurement {
	m := measurement{trial: trial{"burst", variant, usual}, Started: usual.Pods}
	for _, seconds := range ready {
		m.Samples = append(m.Samples, burst.Sample{ReadySeconds: seconds})
	}
	return m
}

func TestAFailedPodIsCountedAndDoesNotLowerTheMean(t *testing.T) {
	first := burstOf("fastiov", 2, 4)
	first.Samples = append(first.Samples, burst.Sample{Error: "no free VF"})
	got := summarise([]measurement{first, burstOf("no-net", 4), burstOf("fastiov", 6, 8)})[0]
	if got.Failed != 1 || got.Ready.Mean != 5 || got.LastReady != 6 || math.Abs(*got.VFShare-0.2) > 1e-9 || !slices.Equal(got.Ready.BurstMeans, []float64{3, 7}) {
		t.Errorf("got %+v", got)
	}
}

func TestAP99NeedsAHundredSamples(t *testing.T) {
	var samples []float64
	for i := range 100 {
		samples = append(samples, float64(100-i))
	}
	if got := describe([][]float64{samples[1:]}); got.P99 != nil {
		t.Errorf("99 samples gave %v", *got.P99)
	}
	if got := describe([][]float64{samples}); *got.P99 != 99 || got.P50 != 50 {
		t.Errorf("got %v and %v", *got.P99, got.P50)
	}
}

func TestTooSmallAGainFailsTheBenchmark(t *testing.T) {
	for ready, met := range map[float64]bool{39: true, 41: false} {
		report := results{Runs: summarise([]measurement{burstOf("stock", 100), burstOf("fastiov", ready)})}
		if err := report.judge(io.Discard); (err == nil) != met {
			t.Errorf("%v against 100: got %v", ready, err)
		}
	}
}

func TestEveryTargetHasItsTwoTrialsAndEveryTrialItsVariant(t *testing.T) {
	var all []trial
	for _, e := range experiments {
		for _, one := range e.trials {
			if _, known := variants[one.Variant]; !known {
				t.Errorf("%s has the variant %s", e.name, one.Variant)
			}
			all = append(all, trial{e.name, one.Variant, one.load})
		}
	}
	for _, target := range targets {
		if ours, theirs := target.trials(); !slices.Contains(all, ours) || !slices.Contains(all, theirs) {
			t.Errorf("no experiment runs both %v and %v", ours, theirs)
		}
	}
}

func TestAFunctionWithAWrongResultHasFailed(t *testing.T) {
	samples := []burst.Sample{{Line: "class 7"}, {Line: "class 8"}}
	checkAnswers(samples, "class 7")
	if samples[0].Error != "" || samples[1].Error == "" {
		t.Errorf("got %+v", samples)
	}
}

func sent(variant, rate string) measurement {
	line := "[  5]   0.00-8.01   sec  95.0 MBytes  " + rate + " Mbits/sec                  receiver"
	return measurement{trial: trial{"throughput", variant, alone("iperf3-send")}, Started: 1, Samples: []burst.Sample{{Line: line}}}
}

func TestARateMayFallShortByTheSpreadAndNoMore(t *testing.T) {
	for rate, met := range map[string]bool{"90.5": true, "89.5": false} {
		for _, baseline := range []string{"vanilla", "stock"} {
			report := results{Runs: summarise([]measurement{sent(baseline, "95"), sent(baseline, "105"), sent("fastiov", rate)})}
			if err := report.judge(io.Discard); (err == nil) != met {
				t.Errorf("%s against %s's 95 and 105: got %v", rate, baseline, err)
			}
		}
	}
}

func TestAnOutlierOfTheBaselineExcusesNoLargeLoss(t *testing.T) {
	report := results{Runs: summarise([]measurement{sent("vanilla", "100"), sent("vanilla", "160"), sent("fastiov", "95")})}
	if report.judge(io.Discard) == nil {
		t.Error("95 against 100 and 160 met the target")
	}
}
