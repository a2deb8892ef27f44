package tune

import (
	"context"
	"math"

	"fastiov/packages/ctl/internal/bayes"
	"fastiov/packages/internal/nodeapi"
)

// leastGain is the part of a burst's time that new limits must save.
const leastGain = 0.02

// Burst is one measurement. Its times end as containers have started.
type Burst struct {
	Limits nodeapi.Limits `json:"limits"`
	Last   float64        `json:"last_s"`
	Mean   float64        `json:"mean_s"`
}

// Outcome is what a search has found.
type Outcome struct {
	Present nodeapi.Limits `json:"present"`
	Best    nodeapi.Limits `json:"best"`
	// Gain is the part of the time that Best saved in the Rounds, and Won says whether that counts.
	Gain   float64 `json:"gain"`
	Won    bool    `json:"stored"`
	Trials []Burst `json:"trials"`
	Rounds []Round `json:"rounds"`
}

// Round is a burst of each, back to back.
type Round struct {
	Present Burst `json:"present"`
	Best    Burst `json:"best"`
}

type measure func(context.Context, nodeapi.Limits) (Burst, error)

// search begins with the first candidate, which is the present limits.
func (o Options) search(ctx context.Context, all []nodeapi.Limits, burst measure) (Outcome, error) {
	out := Outcome{Present: all[0], Rounds: []Round{}}
	s := bayes.New(coordinates(all, o.Pods), o.Seed)
	for next := 0; len(out.Trials) < o.Trials; next = s.Next() {
		b, err := burst(ctx, all[next])
		if err != nil {
			return out, err
		}
		out.Trials = append(out.Trials, b)
		// A machine's noise is a factor, and not a sum.
		s.Observe(next, math.Log(b.Last))
	}
	if out.Best = all[s.Best()]; out.Best == out.Present {
		return out, nil
	}
	return out, out.confirm(ctx, o.Rounds, burst)
}

// confirm measures afresh, since the best of many trials looks better than it is. Best must win every round.
func (o *Outcome) confirm(ctx context.Context, rounds int, burst measure) (err error) {
	var before, after float64
	for i := range rounds {
		r := Round{Burst{Limits: o.Present}, Burst{Limits: o.Best}}
		// They take turns to go first, so that a drift in the machine's speed favours neither.
		both := []*Burst{&r.Present, &r.Best}
		for _, b := range []*Burst{both[i%2], both[1-i%2]} {
			if *b, err = burst(ctx, b.Limits); err != nil {
				return err
			}
		}
		before, after = before+r.Present.Last, after+r.Best.Last
		if o.Rounds, o.Gain = append(o.Rounds, r), 1-after/before; r.Best.Last >= r.Present.Last {
			return nil
		}
	}
	o.Won = o.Gain >= leastGain
	return nil
}
