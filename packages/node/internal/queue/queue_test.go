package queue

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"fastiov/packages/internal/nodeapi"
)

// line is a queue, and what became of those who joined it.
type line struct {
	*Queue
	t       *testing.T
	outcome chan string
}

func inLine(t *testing.T, limit int, story func(line)) {
	inStages(t, nodeapi.Limits{Starts: limit}, story)
}

func inStages(t *testing.T, limits nodeapi.Limits, story func(line)) {
	synctest.Test(t, func(t *testing.T) { story(line{New(limits, time.Minute), t, make(chan string, 100)}) })
}

func (l line) join(id string, since time.Duration) (cancel func()) {
	return l.ask(id, func(ctx context.Context) error { return l.Wait(ctx, id, since) })
}

func (l line) ask(id string, wait func(context.Context) error) (cancel func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	go func() {
		if err := wait(ctx); errors.Is(err, ErrClosed) {
			id += " sent away"
		} else if err != nil {
			id += " left"
		}
		l.outcome <- id
	}()
	synctest.Wait()
	return cancel
}

func (l line) expect(want ...string) {
	l.t.Helper()
	synctest.Wait()
	var got []string
	for len(l.outcome) > 0 {
		got = append(got, <-l.outcome)
	}
	if !slices.Equal(got, want) {
		l.t.Errorf("got %q, want %q", got, want)
	}
}

func TestTurnsGoByTheTimeOfComingAndNeverPassTheLimit(t *testing.T) {
	inLine(t, 2, func(l line) {
		l.join("a", 1)
		l.join("b", 2)
		l.join("e", 5)
		l.join("c", 3)
		l.join("d", 4)
		l.expect("a", "b")
		if running, waiting := l.Counts(); running != 2 || waiting != 3 {
			t.Errorf("%d run and %d wait", running, waiting)
		}
		for _, step := range [][2]string{{"b", "c"}, {"a", "d"}, {"d", "e"}} {
			l.End(step[0])
			l.End(step[0])
			l.expect(step[1])
		}
	})
}

func TestOneWhoGivesUpTakesNoTurn(t *testing.T) {
	inLine(t, 1, func(l line) {
		l.join("a", 1)
		cancel := l.join("b", 2)
		l.join("c", 3)
		cancel()
		l.expect("a", "b left")
		l.End("a")
		l.expect("c")
	})
}

func TestAQueueThatStandsStillLetsOneMoreGoAtATime(t *testing.T) {
	inLine(t, 2, func(l line) {
		for i, id := range []string{"stuck", "stuck too", "c", "d"} {
			l.join(id, time.Duration(i))
		}
		time.Sleep(6*time.Second - 1)
		l.expect("stuck", "stuck too")
		time.Sleep(time.Nanosecond)
		l.expect("c")
		time.Sleep(6 * time.Second)
		l.expect("d")
	})
}

func TestASlowNodeNeverHasMoreThanTwiceItsLimitUnderWay(t *testing.T) {
	inLine(t, 1, func(l line) {
		for i, id := range []string{"slow", "slow too", "c", "d"} {
			l.join(id, time.Duration(i))
		}
		time.Sleep(30 * time.Second)
		l.expect("slow", "slow too")
		l.End("slow too")
		l.expect("c")
		l.End("slow")
		l.expect()
		time.Sleep(6 * time.Second)
		l.expect("d")
	})
}

func TestATurnThatNobodyEndsLapses(t *testing.T) {
	inLine(t, 1, func(l line) {
		l.join("stuck", 1)
		time.Sleep(time.Minute)
		l.expect("stuck")
		l.join("next", 2)
		l.expect("next")
	})
}

func TestOneWhoHasATurnDoesNotWaitForASecond(t *testing.T) {
	inLine(t, 1, func(l line) {
		l.join("a", 1)
		l.join("b", 2)
		l.join("a", 3)
		l.expect("a", "a")
		l.Close()
		l.expect("b sent away")
	})
}
