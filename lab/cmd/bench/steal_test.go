package main

import "testing"

func TestStealIsAShareOfAllTimeInWhichGuestsCountOnce(t *testing.T) {
	before := parseTicks("cpu  100 0 100 100 0 0 0 100 0 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n")
	after := parseTicks("cpu  130 5 120 110 4 3 3 125 30 0\ncpu0 2 2 2 2 2 2 2 2 2 2\n")
	if got := after.stolenSince(before); got != 0.25 {
		t.Errorf("got %v", got)
	}
	if got := parseTicks("").stolenSince(parseTicks("")); got != 0 {
		t.Errorf("without /proc/stat: got %v", got)
	}
}
