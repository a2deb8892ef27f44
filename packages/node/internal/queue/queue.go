// Package queue lets a few pods start at a time, in the order in which they came.
package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrClosed is the answer to all who wait, and all who come, once the queue is closed.
var ErrClosed = errors.New("the queue is closed")

// Queue hands out turns. A start that is stuck must not hold up the others, so a turn can lapse.
type Queue struct {
	limit   int
	longest time.Duration
	closed  chan struct{}

	mu sync.Mutex
	// turns has the oldest first.
	turns []turn
	// overtaken is how many of the oldest turns have made room for another. It stays within the limit,
	// or a node that is merely slow would take on ever more starts, until they all timed out.
	overtaken int
	waiting   []*waiter
	// stall runs while some wait, and one more may overtake.
	stall *time.Timer
}

type turn struct {
	id    string
	lapse *time.Timer
}

type waiter struct {
	id      string
	since   time.Duration
	granted chan struct{}
}

// New returns a queue with so many turns at once. A turn lapses after longest.
// Each time that the queue has stood still for a tenth of that, one more goes, up to twice the limit.
func New(limit int, longest time.Duration) *Queue {
	return &Queue{limit: limit, longest: longest, closed: make(chan struct{})}
}

// Wait returns once id has a turn. Of those who wait, the one with the earliest since is next.
func (q *Queue) Wait(ctx context.Context, id string, since time.Duration) error {
	w := &waiter{id, since, make(chan struct{})}
	q.mu.Lock()
	place := len(q.waiting)
	for place > 0 && q.waiting[place-1].since > since {
		place--
	}
	q.waiting = slices.Insert(q.waiting, place, w)
	q.advance()
	q.mu.Unlock()

	var err error
	select {
	case <-w.granted:
		return nil
	case <-q.closed:
		err = ErrClosed
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if place := slices.Index(q.waiting, w); place >= 0 {
		q.waiting = slices.Delete(q.waiting, place, place+1)
		q.advance()
	} else {
		q.end(id)
	}
	return err
}

// End ends the turn of id, if it has one.
func (q *Queue) End(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.end(id)
}

// Close sends away all who wait. Call it once.
func (q *Queue) Close() { close(q.closed) }

// Counts returns how many have a turn and are not overtaken, and how many wait for one.
func (q *Queue) Counts() (running, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running(), len(q.waiting)
}

// Limit returns how many may have a turn at once.
func (q *Queue) Limit() int { return q.limit }

func (q *Queue) running() int { return len(q.turns) - q.overtaken }

func (q *Queue) turnOf(id string) int {
	return slices.IndexFunc(q.turns, func(t turn) bool { return t.id == id })
}

func (q *Queue) end(id string) {
	if i := q.turnOf(id); i >= 0 {
		q.turns[i].lapse.Stop()
		q.turns = slices.Delete(q.turns, i, i+1)
		if i < q.overtaken {
			q.overtaken--
		}
		q.stopStall()
		q.advance()
	}
}

func (q *Queue) advance() {
	q.waiting = slices.DeleteFunc(q.waiting, func(w *waiter) bool {
		if q.turnOf(w.id) < 0 {
			if q.running() >= q.limit {
				return false
			}
			q.turns = append(q.turns, turn{w.id, time.AfterFunc(q.longest, func() { q.End(w.id) })})
		}
		close(w.granted)
		return true
	})
	if len(q.waiting) == 0 {
		q.stopStall()
	} else if q.stall == nil && q.overtaken < q.limit {
		q.startStall()
	}
}

func (q *Queue) startStall() {
	var stall *time.Timer
	stall = time.AfterFunc(q.longest/10, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		// The queue may have moved while this waited for the lock.
		if q.stall == stall {
			q.stall = nil
			q.overtaken++
			q.advance()
		}
	})
	q.stall = stall
}

func (q *Queue) stopStall() {
	if q.stall != nil {
		q.stall.Stop()
		q.stall = nil
	}
}
