package pod

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestATurnEndsWithTheFirstWorkloadOrAfterTwiceTheTimeToTheNetwork(t *testing.T) {
	for workloadAt, want := range map[time.Duration]time.Duration{4 * time.Second: 4 * time.Second, time.Hour: 6 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			p, admitted := &Pod{life: context.Background(), networkReady: make(chan struct{}), running: make(chan struct{})}, time.Now()
			time.AfterFunc(3*time.Second, func() { close(p.networkReady) })
			time.AfterFunc(workloadAt, p.Settle)
			if lives := p.awaitTurnsEnd(admitted); !lives || time.Since(admitted) != want {
				t.Errorf("with a workload at %s, got %t after %s", workloadAt, lives, time.Since(admitted))
			}
		})
	}
}
