// Package forecast says how many warm guests the pods to come are likely to need.
//
// A pod's depth is how many guests the pool must have held for that pod to get one: one more than the pods before it whose
// guests had not been replaced yet. The forecast keeps a fading count of the pods at each depth, and covers the deepest that still counts.
package forecast

import (
	"math"
	"time"
)

const (
	// headroom is mostly for a burst that comes before the last one's guests are replaced.
	headroom = 2
	// reserve stays for reserveKeeps times keep after a burst of its size or more, to meet the first after a quiet spell.
	reserve, reserveKeeps = 4, 20
	// forgotten is what a single use has faded to after keep.
	forgotten = 1.0 / 8
)

// Forecast follows one kind of pod. Its times are on any one clock.
type Forecast struct {
	keep time.Duration
	// uses[i] counts the pods at depth i+1, as of last.
	uses []float64
	last time.Duration
	// taken is how many guests were not replaced yet, as of last.
	taken float64
	// reserveUntil is 0 before the first burst.
	reserveUntil time.Duration
}

// New remembers a single use for keep, and eight for twice as long. It looks no deeper than most.
func New(keep time.Duration, most int) *Forecast {
	return &Forecast{keep: keep, uses: make([]float64, most)}
}

// Observe records a pod. Since the last one, there was time to replace so many guests.
func (f *Forecast) Observe(now time.Duration, replaced float64) {
	fade := f.fade(now)
	for i := range f.uses {
		f.uses[i] *= fade
	}
	f.last, f.taken = now, min(max(f.taken-replaced, 0)+1, float64(len(f.uses)))
	f.uses[int(math.Ceil(f.taken))-1]++
	if f.taken >= reserve {
		f.reserveUntil = now + reserveKeeps*f.keep
	}
}

// Last is when a pod was last observed.
func (f *Forecast) Last() time.Duration { return f.last }

// Want returns how many guests to hold now.
func (f *Forecast) Want(now time.Duration) int {
	depth, fade := len(f.uses), f.fade(now)
	for depth > 0 && f.uses[depth-1]*fade <= forgotten {
		depth--
	}
	want := min(headroom*depth, len(f.uses))
	if now < f.reserveUntil {
		return max(want, reserve)
	}
	return want
}

func (f *Forecast) fade(now time.Duration) float64 {
	return math.Pow(forgotten, float64(now-f.last)/float64(f.keep))
}
