package queue

import (
	"slices"
	"sync"
	"time"
)

// gate is a semaphore that admits in order, and that lets one more in when it has stood still. Its methods need mu held.
type gate struct {
	mu *sync.Mutex
	// limit is 0 for none.
	limit    int
	patience time.Duration

	// inside has the oldest first.
	inside []string
	// overtaken is how many of the oldest have made room for another. It stays within the limit,
	// or a node that is merely slow would take on ever more starts, until they all timed out.
	overtaken int
	waiting   []*waiter
	// stall runs while some wait, and one more may overtake.
	stall *time.Timer
}

type waiter struct {
	id    string
	since time.Duration
	// admit is called once, under the lock, and may use any gate but this.
	admit func()
}

func (g *gate) hasRoom() bool { return g.limit == 0 || len(g.inside)-g.overtaken < g.limit }

func (g *gate) join(w *waiter) {
	place := len(g.waiting)
	for place > 0 && g.waiting[place-1].since > w.since {
		place--
	}
	g.waiting = slices.Insert(g.waiting, place, w)
	g.advance()
}

// withdraw is false if w has been admitted.
func (g *gate) withdraw(w *waiter) bool {
	place := slices.Index(g.waiting, w)
	if place >= 0 {
		g.waiting = slices.Delete(g.waiting, place, place+1)
		g.advance()
	}
	return place >= 0
}

func (g *gate) leave(id string) {
	if i := slices.Index(g.inside, id); i >= 0 {
		g.inside = slices.Delete(g.inside, i, i+1)
		if i < g.overtaken {
			g.overtaken--
		}
		g.stopStall()
		g.advance()
	}
}

func (g *gate) advance() {
	g.waiting = slices.DeleteFunc(g.waiting, func(w *waiter) bool {
		if !slices.Contains(g.inside, w.id) {
			if !g.hasRoom() {
				return false
			}
			g.inside = append(g.inside, w.id)
		}
		w.admit()
		return true
	})
	if len(g.waiting) == 0 || g.overtaken >= g.limit {
		g.stopStall()
	} else if g.stall == nil {
		g.startStall()
	}
}

func (g *gate) startStall() {
	var stall *time.Timer
	stall = time.AfterFunc(g.patience, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		// The gate may have moved while this waited for the lock.
		if g.stall == stall {
			g.stall = nil
			g.overtaken++
			g.advance()
		}
	})
	g.stall = stall
}

func (g *gate) stopStall() {
	if g.stall != nil {
		g.stall.Stop()
		g.stall = nil
	}
}
