package daemon

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/tuned"
)

var tunedLimits = nodeapi.Limits{Starts: 6, CNI: 3, VMM: 2}

func tunedRig(t *testing.T) *rig {
	r := newRig(t, 2)
	r.restart(func(opts *Options) {
		opts.Tuned = tuned.File(filepath.Join(t.TempDir(), "limits"))
		r.must(opts.Tuned.Store(tunedLimits, opts.CPUs))
	})
	return r
}

func TestNodeTomlsOwnLimitsWinOverAllOthers(t *testing.T) {
	r := tunedRig(t)
	for admission, want := range map[config.Admission]nodeapi.LimitsInForce{
		{}: {Limits: tunedLimits, Source: nodeapi.LimitsTuned},
		{Own: nodeapi.Limits{Starts: 3, Setup: 1}}:              {Limits: nodeapi.Limits{Starts: 3, VMM: 2, Setup: 1}, Source: nodeapi.LimitsTuned},
		{Rest: nodeapi.LimitsDefault}:                           {Limits: nodeapi.Limits{Starts: 4}, Source: nodeapi.LimitsDefault},
		{Rest: nodeapi.LimitsNone, Own: nodeapi.Limits{VMM: 9}}: {Limits: nodeapi.Limits{Starts: nodeapi.MaxLimit, VMM: 9}, Source: nodeapi.LimitsNone},
	} {
		r.restart(func(opts *Options) { opts.Config.Admission = admission })
		if node := r.Describe(); node.Limits != want || node.Starts.Limit != want.Starts {
			t.Errorf("%+v: got %#v, and the queue has %d", admission, node.Limits, node.Starts.Limit)
		}
	}
}

func TestDamagedLimitsAreReportedAndPassedOver(t *testing.T) {
	r := tunedRig(t)
	r.must(os.WriteFile(string(r.opts.Tuned), []byte("{"), 0o600))
	if got := r.LoadLimits(); got.Limits != (nodeapi.Limits{Starts: 4}) || got.Source != nodeapi.LimitsDefault || !strings.Contains(got.Problem, "damaged") {
		t.Errorf("got %#v", got)
	}
}

func TestLimitsOnTrialEndWithTheirCaller(t *testing.T) {
	r := tunedRig(t)
	dial := func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go r.Server().ServeConn(far)
		return near, nil
	}
	_, err := nodeapi.TryLimits.Open(t.Context(), dial, nodeapi.Limits{Starts: -1})
	r.refused(err, nodeapi.CodeInvalid, "starts: -1")
	trial, err := nodeapi.TryLimits.Open(t.Context(), dial, nodeapi.Limits{Starts: 9})
	r.must(err)
	if node := r.Describe(); node.Starts.Limit != 9 || node.Limits.Source != nodeapi.LimitsOnTrial {
		t.Errorf("got %#v", node.Limits)
	}
	r.must(trial.Close())
	r.until("the tuned limits are back", func() bool { return r.Describe().Limits.Limits == tunedLimits })
}

func TestAdmissionEndsTheFirstStageAndNamesThoseToAnnounce(t *testing.T) {
	r := newRig(t, 2)
	r.restart(func(opts *Options) { opts.Config.Admission.Own = nodeapi.Limits{CNI: 1, Setup: 1} })
	r.must(r.awaitTurn("a"))
	r.lease("a")
	grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "a", ShimPID: os.Getpid()})
	if err != nil || !slices.Equal(grant.Stages, []nodeapi.Stage{nodeapi.StageSetup, nodeapi.StageCreate}) || !r.starts.HasRoom() {
		t.Errorf("got %v and %v", grant.Stages, err)
	}
	r.refused(r.EnterStage(t.Context(), nodeapi.StageRequest{SandboxID: "a", Stage: nodeapi.StageWhole}), nodeapi.CodeInvalid, `no stage "starts"`)
}
