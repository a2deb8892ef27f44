package forecast

import (
	"flag"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"fastiov/lab/demand"
	"fastiov/packages/internal/config"
)

var (
	firstSeed = flag.Uint64("seed", 1001, "the first trace's seed; those below 1000 are for tuning")
	traces    = flag.Uint64("traces", 100, "how many traces to simulate")
	span      = flag.Duration("for", 24*time.Hour, "the length of each")
	maxGuests = flag.Int("max-guests", 200, "the pool's bound")
)

type policy struct{ *Forecast }

func (p policy) Saw(now time.Duration) { p.Observe(now, (now - p.Last()).Seconds()) }

// BenchmarkTrace sets the forecast against the smallest fixed pool that serves as many pods warm.
func BenchmarkTrace(b *testing.B) {
	figures := map[string][]float64{}
	for i := range *traces {
		trace := demand.NewTrace(*firstSeed+i, *span)
		ours := trace.Simulate(policy{New(config.Default().Warm.Keep, *maxGuests)})
		for unit, value := range map[string]float64{
			"%warm": ours.PercentWarm(), "guests": ours.MeanGuests, "of-fixed": ours.MeanGuests / trace.FixedMatch(ours.Warm).MeanGuests,
		} {
			figures[unit] = append(figures[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		b.ReportMetric(stat.Mean(values, nil), unit)
		b.ReportMetric(slices.Min(values), unit+"-least")
		b.ReportMetric(slices.Max(values), unit+"-most")
	}
}
