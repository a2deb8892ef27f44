package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/node/internal/forecast"
)

// mostKinds bounds the forecasts. The one that was used longest ago makes room.
const mostKinds = 32

// kind is what pods have in common that can take each other's warm guests unchanged.
type kind struct {
	pool string
	// settings has no MAC, and no guaranteed rate: a guest that waits must book none of its port's.
	settings nodeapi.Settings
}

func kindOf(in nodeapi.LeaseRequest) kind {
	in.Settings.MAC, in.Settings.MinTxRate = "", 0
	return kind{in.Selector.Pool, in.Settings}
}

// warmPool is what the daemon knows of the demand for warm guests. It is not in the store.
type warmPool struct {
	config.Warm
	digest    string
	forecasts map[kind]*forecast.Forecast
	// inherited counts the guests of the last daemon, which are wanted until that has faded too.
	inherited      map[kind]int
	inheritedUntil time.Duration
	// latest is the kind of the last pod. lulls is the queue's count as that came.
	latest kind
	lulls  int
	// refillTime is how long the pool takes to gain a guest, and refillers how many it boots at once.
	refillTime   time.Duration
	refillers    int
	hits, misses int
	problem      string
}

// Refillers returns how many warm guests boot at once. Most processors stay free for a burst that comes meanwhile.
func Refillers(cpus int) int { return max(1, cpus/4) }

func newWarmPool(opts Options) warmPool {
	w := warmPool{
		Warm: opts.Config.Warm, digest: opts.Config.Digest(), forecasts: map[kind]*forecast.Forecast{}, inherited: map[kind]int{},
		refillTime: time.Second, refillers: Refillers(opts.CPUs),
	}
	w.Memory = hugepages.RoundUp(w.Memory)
	w.MaxMemory, w.MaxVCPUs = max(w.MaxMemory, w.Memory), min(w.MaxVCPUs, opts.CPUs)
	// A cluster's pods all have a link of its network.
	w.SpareLink = w.SpareLink || opts.Allocations != nil
	w.inheritedUntil = timeline.Now() + w.Keep
	return w
}

func (w *warmPool) resume(k kind) {
	w.inherited[k]++
	w.latest = k
}

func (w *warmPool) observe(k kind, lulls int) {
	if w.forecasts[k] == nil {
		if len(w.forecasts) == mostKinds {
			delete(w.forecasts, slices.MinFunc(slices.Collect(maps.Keys(w.forecasts)), func(a, b kind) int {
				return cmp.Compare(w.forecasts[a].Last(), w.forecasts[b].Last())
			}))
		}
		w.forecasts[k] = forecast.New(w.Keep, w.MaxGuests)
	}
	f, now := w.forecasts[k], timeline.Now()
	replaced := float64(now-f.Last()) / float64(w.refillTime)
	// Nothing is refilled while pods start.
	if w.lulls == lulls && w.latest == k {
		replaced = 0
	}
	f.Observe(now, replaced)
	w.latest, w.lulls = k, lulls
}

// noteBoot smooths the time that a guest took to get ready.
func (w *warmPool) noteBoot(took time.Duration) {
	w.refillTime = max((3*w.refillTime+took/time.Duration(w.refillers))/4, time.Millisecond)
}

// wanted shares the pool's bounds out. What min_guests adds goes to the kind of the last pod.
func (w *warmPool) wanted() map[kind]int {
	wanted, total, now := map[kind]int{}, 0, timeline.Now()
	if now < w.inheritedUntil {
		maps.Copy(wanted, w.inherited)
	}
	for k, f := range w.forecasts {
		wanted[k] = max(wanted[k], f.Want(now))
	}
	for _, count := range wanted {
		total += count
	}
	wanted[w.latest] += max(w.MinGuests-total, 0)
	// The order is fixed, or the same guests would be ended and made in turn.
	kinds := slices.SortedFunc(maps.Keys(wanted), compareKinds)
	for ; total > w.MaxGuests; total-- {
		wanted[slices.MaxFunc(kinds, func(a, b kind) int { return cmp.Compare(wanted[a], wanted[b]) })]--
	}
	return wanted
}

func compareKinds(a, b kind) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
