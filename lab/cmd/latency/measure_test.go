package main

import "testing"

func TestMediansAreReadFromCyclictestAndPing(t *testing.T) {
	if got, err := histogramMedian("# Histogram\n000009 000001\n000010 000000\n000018 000003\n000900 000001\n# Total: 000000005\n"); got != 18 {
		t.Errorf("cyclictest: got %v and %v", got, err)
	}
	if got, err := pingMedian("seq=0 time=9.000 ms\nseq=1 time=0.250 ms\nseq=2 time=0.500 ms\n"); got != 500 {
		t.Errorf("ping: got %v and %v", got, err)
	}
}
