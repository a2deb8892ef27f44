package daemon

import (
	"testing"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/queue"
)

func TestBurstsWithALullBetweenThemDoNotAddUp(t *testing.T) {
	starts := queue.New(nodeapi.Limits{Starts: 2}, time.Hour)
	pool := newWarmPool(Options{CPUs: 2, Config: config.Config{Warm: config.Warm{MaxGuests: 100, Keep: time.Hour}}})
	// Any lull is then long enough to replace a burst's guests.
	pool.refillTime = time.Nanosecond
	pods := []string{"first", "second"}
	for burst := 1; burst <= 3; burst++ {
		for _, id := range pods {
			if err := starts.Wait(t.Context(), id, 0); err != nil {
				t.Fatal(err)
			}
		}
		for _, id := range pods {
			pool.observe(kind{}, starts.Lulls())
			starts.End(id)
		}
		if got := pool.wanted()[kind{}]; got != 2*len(pods) {
			t.Errorf("after burst %d the pool wants %d guests, and should want %d", burst, got, 2*len(pods))
		}
	}
}
