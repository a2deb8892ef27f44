// Package queue lets a few pods start at a time, and fewer be in each stage of a start, in the order in which they came.
package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"fastiov/packages/internal/nodeapi"
)

// ErrClosed is the answer to all who wait, and all who come, once the queue is closed.
var ErrClosed = errors.New("the queue is closed")

// Queue hands out turns. A start that is stuck must not hold up the others, so a turn can lapse.
// A pod leaves one stage before it waits for the next, so no two can wait for each other.
type Queue struct {
	longest time.Duration
	closed  chan struct{}

	mu    sync.Mutex
	gates map[nodeapi.Stage]*gate
	// turns has all that are inside the gate of the whole.
	turns map[string]*turn
	lulls int
}

type turn struct {
	id    string
	since time.Duration
	// stage is the one that it is in or, with a waiter, waits for. It is empty between two.
	stage  nodeapi.Stage
	waiter *waiter
	// lapse stands still during a wait, with so much left.
	lapse    *time.Timer
	left     time.Duration
	lapsesAt time.Time
}

// New returns a queue with these limits. A turn lapses after longest, its waits aside.
// Each time that the queue or a stage has stood still for a tenth of that, one more goes, up to twice the limit.
func New(limits nodeapi.Limits, longest time.Duration) *Queue {
	q := &Queue{longest: longest, closed: make(chan struct{}), gates: map[nodeapi.Stage]*gate{}, turns: map[string]*turn{}}
	for _, stage := range nodeapi.Stages {
		q.gates[stage] = &gate{mu: &q.mu, patience: longest / 10}
	}
	q.SetLimits(limits)
	return q
}

// SetLimits takes no turn and no stage from one who has it.
func (q *Queue) SetLimits(limits nodeapi.Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, stage := range nodeapi.Stages {
		q.gates[stage].limit = *limits.Of(stage)
		q.gates[stage].advance()
	}
}

// Wait returns once id has a turn, and is in the first stage. Of those who wait, the one with the earliest since is next.
func (q *Queue) Wait(ctx context.Context, id string, since time.Duration) error {
	admitted := make(chan struct{})
	w := &waiter{id, since, func() {
		if q.turns[id] != nil {
			close(admitted)
			return
		}
		q.turns[id] = &turn{id: id, since: since, left: q.longest}
		q.enter(q.turns[id], nodeapi.StageCNI, admitted)
	}}
	q.mu.Lock()
	q.gates[nodeapi.StageWhole].join(w)
	q.mu.Unlock()

	err := q.await(ctx, admitted)
	if err != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		if !q.gates[nodeapi.StageWhole].withdraw(w) {
			q.end(id)
		}
	}
	return err
}

// Enter returns once id is in a later stage, and at once if it has no turn. A failure ends the turn.
func (q *Queue) Enter(ctx context.Context, id string, stage nodeapi.Stage) error {
	admitted := make(chan struct{})
	q.mu.Lock()
	t := q.turns[id]
	if t != nil {
		q.enter(t, stage, admitted)
	}
	q.mu.Unlock()
	if t == nil {
		return nil
	}
	err := q.await(ctx, admitted)
	if err != nil {
		q.End(id)
	}
	return err
}

// LeaveFirst takes id out of the first stage. It returns the later ones that it must Enter: those with a limit, and those that end one.
func (q *Queue) LeaveFirst(id string) (stages []nodeapi.Stage) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t := q.turns[id]; t != nil && t.stage == nodeapi.StageCNI {
		q.leaveStage(t)
	}
	afterLimit := false
	for _, stage := range nodeapi.Stages[2:] {
		limited := q.gates[stage].limit > 0
		if limited || afterLimit {
			stages = append(stages, stage)
		}
		afterLimit = limited
	}
	return stages
}

// End ends the turn of id, if it has one.
func (q *Queue) End(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.end(id)
}

// Close sends away all who wait. Call it once.
func (q *Queue) Close() { close(q.closed) }

// Closed is closed by Close.
func (q *Queue) Closed() <-chan struct{} { return q.closed }

// Counts returns how many have begun their start and are not overtaken, and how many wait to begin.
func (q *Queue) Counts() (running, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	whole := q.gates[nodeapi.StageWhole]
	for _, id := range whole.inside[whole.overtaken:] {
		if t := q.turns[id]; t.stage != nodeapi.StageCNI || t.waiter == nil {
			running++
		}
	}
	return running, len(whole.waiting) + len(q.gates[nodeapi.StageCNI].waiting)
}

// Lulls returns how often the last turn has ended with nobody waiting.
func (q *Queue) Lulls() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lulls
}

// HasRoom says whether one who came now would begin at once.
func (q *Queue) HasRoom() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.gates[nodeapi.StageWhole].hasRoom() && q.gates[nodeapi.StageCNI].hasRoom()
}

// Limit returns how many may have a turn at once.
func (q *Queue) Limit() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.gates[nodeapi.StageWhole].limit
}

func (q *Queue) await(ctx context.Context, admitted <-chan struct{}) error {
	select {
	case <-admitted:
		return nil
	case <-q.closed:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// enter needs mu held, as do all below.
func (q *Queue) enter(t *turn, stage nodeapi.Stage, admitted chan struct{}) {
	q.leaveStage(t)
	if t.lapse != nil {
		t.lapse.Stop()
		t.left = time.Until(t.lapsesAt)
	}
	t.stage, t.waiter = stage, &waiter{t.id, t.since, func() {
		t.waiter, t.lapsesAt = nil, time.Now().Add(t.left)
		t.lapse = time.AfterFunc(t.left, func() { q.End(t.id) })
		close(admitted)
	}}
	q.gates[stage].join(t.waiter)
}

// leaveStage lets a call that still waits for the stage return.
func (q *Queue) leaveStage(t *turn) {
	if w := t.waiter; w != nil {
		q.gates[t.stage].withdraw(w)
		w.admit()
	} else if t.stage != "" {
		q.gates[t.stage].leave(t.id)
	}
	t.stage = ""
}

func (q *Queue) end(id string) {
	if t := q.turns[id]; t != nil {
		q.leaveStage(t)
		t.lapse.Stop()
		delete(q.turns, id)
		q.gates[nodeapi.StageWhole].leave(id)
		// One who was waiting has a turn by now.
		if len(q.turns) == 0 {
			q.lulls++
		}
	}
}
