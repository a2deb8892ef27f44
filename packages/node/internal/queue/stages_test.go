package queue

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"fastiov/packages/internal/nodeapi"
)

const (
	vmm   = nodeapi.StageVMM
	setup = nodeapi.StageSetup
)

// begin gives each a turn, in this order.
func (l line) begin(ids ...string) {
	for i, id := range ids {
		l.join(id, time.Duration(i))
		l.expect(id)
	}
}

func (l line) reach(id string, stage nodeapi.Stage) (cancel func()) {
	return l.ask(id, func(ctx context.Context) error { return l.Enter(ctx, id, stage) })
}

func (l line) expectCounts(wantRunning, wantWaiting int) {
	l.t.Helper()
	if running, waiting := l.Counts(); running != wantRunning || waiting != wantWaiting {
		l.t.Errorf("%d run and %d wait, want %d and %d", running, waiting, wantRunning, wantWaiting)
	}
}

func TestAStageAdmitsTheEarliestPodWhenAnotherMovesOnOrEnds(t *testing.T) {
	inStages(t, nodeapi.Limits{Starts: 4, VMM: 1}, func(l line) {
		l.begin("a", "b", "c", "d")
		l.reach("d", vmm)
		l.expect("d")
		l.reach("c", vmm)
		cancel := l.reach("a", vmm)
		l.reach("b", vmm)
		l.expectCounts(4, 0)
		cancel()
		l.expect("a left")
		l.expectCounts(3, 0)
		if err := l.Enter(l.t.Context(), "d", setup); err != nil {
			t.Error(err)
		}
		l.expect("b")
		l.End("b")
		l.expect("c")
	})
}

func TestOneWhoWaitsForTheFirstStageCountsAsQueued(t *testing.T) {
	inStages(t, nodeapi.Limits{Starts: 2, CNI: 1}, func(l line) {
		l.begin("a")
		if l.HasRoom() {
			t.Error("there is room")
		}
		l.join("b", 1)
		l.join("c", 2)
		l.expectCounts(1, 2)
		l.LeaveFirst("a")
		l.expect("b")
		l.LeaveFirst("b")
		l.expect()
		l.expectCounts(2, 1)
	})
}

func TestAPodMustAnnounceOnlyTheStagesThatBeginOrEndALimit(t *testing.T) {
	for limits, want := range map[nodeapi.Limits][]nodeapi.Stage{
		{Starts: 4}: nil, {Starts: 4, CNI: 1}: nil, {Starts: 4, VMM: 1}: {vmm, setup}, {Starts: 4, Create: 1}: {nodeapi.StageCreate},
	} {
		if got := New(limits, time.Minute).LeaveFirst("a"); !slices.Equal(got, want) {
			t.Errorf("%v: got %v", limits, got)
		}
	}
}

func TestAStuckStageLetsOneMoreInAndAWaitUsesUpNoTurn(t *testing.T) {
	inStages(t, nodeapi.Limits{Starts: 3, VMM: 1}, func(l line) {
		l.begin("stuck", "stuck too", "c")
		time.Sleep(10 * time.Second)
		for _, id := range []string{"stuck", "stuck too", "c"} {
			l.reach(id, vmm)
		}
		l.expect("stuck")
		time.Sleep(50*time.Second - 1)
		l.expect("stuck too")
		// The first lapses, and after a further stall the last goes.
		time.Sleep(6*time.Second + 1)
		l.expect("c")
		time.Sleep(50*time.Second - 1)
		l.expectCounts(1, 0)
		time.Sleep(time.Nanosecond)
		l.expect()
		l.expectCounts(0, 0)
	})
}

func TestAPodWithoutATurnPassesEveryStage(t *testing.T) {
	inStages(t, nodeapi.Limits{Starts: 2, VMM: 1}, func(l line) {
		l.begin("a", "b")
		l.reach("a", vmm)
		l.reach("b", vmm)
		l.reach("stranger", vmm)
		l.End("b")
		l.expect("a", "stranger", "b")
	})
}

func TestAHigherLimitAdmitsThoseWhoWait(t *testing.T) {
	inLine(t, 1, func(l line) {
		l.begin("a")
		l.join("b", 1)
		l.SetLimits(nodeapi.Limits{Starts: 2})
		l.expect("b")
	})
}

func TestNoBurstPassesALimitOrLeavesAnythingBehind(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := nodeapi.Limits{Starts: 1 + random.IntN(8), CNI: random.IntN(4), VMM: random.IntN(4), Setup: random.IntN(4), Create: random.IntN(4)}
		inStages(t, limits, func(l line) {
			var mu sync.Mutex
			var inside nodeapi.Limits
			count := func(stage nodeapi.Stage, change int) {
				mu.Lock()
				defer mu.Unlock()
				if *inside.Of(stage) += change; *limits.Of(stage) > 0 && *inside.Of(stage) > *limits.Of(stage) {
					l.t.Errorf("seed %d: %v under the limits %v", seed, inside, limits)
				}
			}
			var pods sync.WaitGroup
			began := time.Now()
			for i := range 30 {
				id, random := fmt.Sprint(i), rand.New(rand.NewPCG(seed, uint64(i)))
				pods.Go(func() {
					// Some give up on the way.
					ctx, cancel := context.WithTimeout(l.t.Context(), time.Duration(random.IntN(4000))*time.Millisecond)
					defer cancel()
					if l.Wait(ctx, id, time.Duration(i)) != nil {
						return
					}
					count(nodeapi.StageWhole, 1)
					for _, stage := range nodeapi.Stages[1:] {
						// One that fails has lost its turn by the time that it hears of it.
						count(nodeapi.StageWhole, -1)
						if stage != nodeapi.StageCNI && l.Enter(ctx, id, stage) != nil {
							return
						}
						count(nodeapi.StageWhole, 1)
						count(stage, 1)
						time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
						count(stage, -1)
					}
					count(nodeapi.StageWhole, -1)
					l.End(id)
				})
			}
			pods.Wait()
			for stage, g := range l.gates {
				if len(g.inside)+len(g.waiting)+len(l.turns) > 0 || time.Since(began) > 5*time.Second {
					l.t.Errorf("seed %d: after %s, %s has %v, and %d wait", seed, time.Since(began), stage, g.inside, len(g.waiting))
				}
			}
		})
	}
}
