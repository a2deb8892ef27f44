package forecast

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"fastiov/packages/internal/config"
)

type arrival struct {
	at   time.Duration
	pods int
}

// trace is a day of busy spells of 20 minutes and quiet ones of 40, on average. A busy spell has a burst a minute, whose size varies
// about that spell's own. A quiet one has a pod every 10 minutes.
func trace(seed uint64) (arrivals []arrival) {
	random := rand.New(rand.NewPCG(seed, 0))
	wait := func(mean time.Duration) time.Duration { return time.Duration(random.ExpFloat64() * float64(mean)) }
	for now, busy := time.Duration(0), true; now < 24*time.Hour; busy = !busy {
		length, gap, size, spread := 40*time.Minute, 10*time.Minute, 1.0, 0.0
		if busy {
			length, gap, size, spread = 20*time.Minute, time.Minute, 8*math.Exp(0.8*random.NormFloat64()), 0.5
		}
		end := now + wait(length)
		for now += wait(gap); now < end; now += wait(gap) {
			arrivals = append(arrivals, arrival{now, int(math.Ceil(size * math.Exp(spread*random.NormFloat64())))})
		}
		now = end
	}
	return arrivals
}

// replay runs a pool that gains a guest each second while it wants one. With fixed set, it wants that many.
func replay(arrivals []arrival, fixed int) (servedWarm, meanGuests float64) {
	f := New(config.Default().Warm.Keep, 200)
	ready, hits, pods, guestSeconds, now := fixed, 0, 0, 0, time.Duration(0)
	for _, next := range arrivals {
		for ; now < next.at; now += time.Second {
			want := fixed
			if fixed == 0 {
				want = f.Want(now)
			}
			ready = min(ready+1, want)
			guestSeconds += ready
		}
		for range next.pods {
			f.Observe(now, (now - f.Last()).Seconds())
		}
		taken := min(ready, next.pods)
		ready, hits, pods = ready-taken, hits+taken, pods+next.pods
	}
	return float64(hits) / float64(pods), float64(guestSeconds) / now.Seconds()
}

// BenchmarkTrace sets the forecast against the smallest fixed pool that serves as many pods warm. Seeds below 1000 are for tuning.
func BenchmarkTrace(b *testing.B) {
	var percents, ratios []float64
	for seed := uint64(1001); seed <= 1100; seed++ {
		arrivals := trace(seed)
		served, guests := replay(arrivals, 0)
		var fixedServed, fixedGuests float64
		for fixed := 1; fixedServed < served; fixed++ {
			fixedServed, fixedGuests = replay(arrivals, fixed)
		}
		percents, ratios = append(percents, 100*served), append(ratios, guests/fixedGuests)
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range map[string][]float64{"%warm": percents, "of-fixed": ratios} {
		b.ReportMetric(stat.Mean(values, nil), unit)
		b.ReportMetric(slices.Min(values), unit+"-least")
		b.ReportMetric(slices.Max(values), unit+"-most")
	}
}
