package main

import (
	"io"
	"slices"
	"testing"

	"fastiov/lab/internal/burst"
)

func burstOf(variant string, ready ...float64) measurement {
	m := measurement{Variant: variant, OverheadMiB: 20}
	for _, seconds := range ready {
		m.Samples = append(m.Samples, burst.Sample{ReadySeconds: seconds})
	}
	return m
}

func TestAFailedPodIsCountedAndDoesNotLowerTheMean(t *testing.T) {
	first := burstOf("fastiov", 2, 4)
	first.Samples = append(first.Samples, burst.Sample{Error: "no free VF"})
	got := summarise("fastiov", []measurement{first, burstOf("vanilla", 100), burstOf("fastiov", 6, 8)})
	if got.Failed != 1 || got.Ready.Mean != 5 || got.LastReady != 6 || got.OverheadMiB != 10 || !slices.Equal(got.Ready.BurstMeans, []float64{3, 7}) {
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
	for ready, met := range map[float64]bool{59: true, 61: false} {
		all := []measurement{burstOf("vanilla", 100), burstOf("fastiov", ready)}
		report := results{Runs: []summary{summarise("vanilla", all), summarise("fastiov", all)}}
		if err := report.judge(io.Discard); (err == nil) != met {
			t.Errorf("%v against 100: got %v", ready, err)
		}
	}
}
