package nodeapi

import "fastiov/packages/internal/rpc"

// StageTimes sums up the stages of all starts since the daemon's own, by the stage's name.
const StageTimes rpc.Method[rpc.Empty, map[string]Histogram] = "StageTimes"

// StageBounds are the upper bounds of a Histogram's buckets, in seconds.
var StageBounds = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

// Histogram counts durations. Each bucket includes those before it.
type Histogram struct {
	Count   uint64                   `json:"count"`
	Seconds float64                  `json:"seconds"`
	Buckets [len(StageBounds)]uint64 `json:"buckets"`
}
