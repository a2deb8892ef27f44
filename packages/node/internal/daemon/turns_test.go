package daemon

import (
	"context"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func oneAtATime(opts *Options) { opts.Config.Admission.Own.Starts = 1 }

func (r *rig) awaitTurn(sandbox string) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	return r.AwaitTurn(ctx, nodeapi.TurnRequest{LeaseRequest: r.request(sandbox)})
}

func TestATurnEndsHoweverTheStartDoes(t *testing.T) {
	for how, end := range map[string]func(*rig, pod){
		"in good order": func(r *rig, _ pod) { r.must(r.EndTurn(t.Context(), nodeapi.EndTurnRequest{SandboxID: "a"})) },
		"by DEL":        func(r *rig, _ pod) { r.del("a") },
		"with its shim": func(_ *rig, p pod) { p.killShim(); p.killVMM() },
	} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t, 2)
			r.restart(oneAtATime)
			r.must(r.awaitTurn("a"))
			p := r.start("a")
			if starts := r.Describe().Starts; starts != (nodeapi.Starts{Limit: 1, Running: 1}) {
				t.Errorf("got %+v", starts)
			}
			end(r, p)
			r.until("the turn has ended", func() bool { return r.Describe().Starts.Running == 0 })
		})
	}
}

func TestAPodForWhichThereIsNoVFIsRefusedWithoutAWait(t *testing.T) {
	r := newRig(t, 1)
	r.restart(oneAtATime)
	r.must(r.awaitTurn("a"))
	r.lease("a")
	r.refused(r.awaitTurn("b"), nodeapi.CodeExhausted, "no free VF")
}

func TestASecondInterfaceTakesNoSecondTurn(t *testing.T) {
	r := newRig(t, 3)
	r.lease("a")
	r.restart(oneAtATime)
	r.must(r.awaitTurn("b"))
	r.must(r.awaitTurn("a"))
	if starts := r.Describe().Starts; starts.Running != 1 {
		t.Errorf("got %+v", starts)
	}
}

func TestOnePodStartsForEachCPUByDefault(t *testing.T) {
	r := newRig(t, 1)
	r.restart(func(opts *Options) { opts.CPUs = 5 })
	if starts := r.Describe().Starts; starts.Limit != 5 {
		t.Errorf("got %+v", starts)
	}
}
