// Package demand makes seeded traces of bursts of pods, and simulates a warm pool that serves them.
package demand

import (
	"math"
	"math/rand/v2"
	"time"
)

// Burst is pods that come at once.
type Burst struct {
	At   time.Duration
	Pods int
}

// Trace is demand over a span of time.
type Trace struct {
	Bursts []Burst
	Span   time.Duration
}

// NewTrace has busy spells of 20 minutes and quiet ones of 40, on average. A busy spell has a burst a minute, whose size varies
// about that spell's own. A quiet one has a pod every 10 minutes. A shorter span gives the beginning of the same trace.
func NewTrace(seed uint64, span time.Duration) Trace {
	trace, random := Trace{Span: span}, rand.New(rand.NewPCG(seed, 0))
	wait := func(mean time.Duration) time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
	for now, busy := time.Duration(0), true; now < span; busy = !busy {
		length, gap, size, spread := 40*time.Minute, 10*time.Minute, 1.0, 0.0
		if busy {
			length, gap, size, spread = 20*time.Minute, time.Minute, 8*math.Exp(0.8*random.NormFloat64()), 0.5
		}
		end := now + wait(length)
		for now += wait(gap); now < min(end, span); now += wait(gap) {
			trace.Bursts = append(trace.Bursts, Burst{now, int(math.Ceil(size * math.Exp(spread*random.NormFloat64())))})
		}
		now = end
	}
	return trace
}

// Policy sizes a pool.
type Policy interface {
	Want(now time.Duration) int
	// Saw is told of each pod.
	Saw(now time.Duration)
}

// Outcome is what a pool did for a trace.
type Outcome struct {
	Pods, Warm int
	MeanGuests float64
}

// PercentWarm is the share of the pods that got a warm guest.
func (o Outcome) PercentWarm() float64 { return 100 * float64(o.Warm) / float64(o.Pods) }

// Simulate runs a pool that begins as its policy wants it, and gains a guest each second while it wants one.
func (t Trace) Simulate(policy Policy) (o Outcome) {
	ready, now := policy.Want(0), time.Duration(0)
	passTime := func(until time.Duration) {
		for ; now < until; now += time.Second {
			ready = min(ready+1, policy.Want(now))
			o.MeanGuests += float64(ready) / t.Span.Seconds()
		}
	}
	for _, burst := range t.Bursts {
		passTime(burst.At)
		for range burst.Pods {
			policy.Saw(now)
		}
		taken := min(ready, burst.Pods)
		ready, o.Warm, o.Pods = ready-taken, o.Warm+taken, o.Pods+burst.Pods
	}
	passTime(t.Span)
	return o
}

type fixed int

func (f fixed) Want(time.Duration) int { return int(f) }
func (fixed) Saw(time.Duration)        {}

// FixedMatch simulates the smallest fixed pool that serves so many of the trace's pods warm, or all of them.
func (t Trace) FixedMatch(warm int) Outcome {
	for size := fixed(1); ; size++ {
		if o := t.Simulate(size); o.Warm >= min(warm, o.Pods) {
			return o
		}
	}
}
