package daemon

import (
	"path/filepath"
	"testing"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

func TestEachStageIsCountedOnceWhetherOrNotItsPodLivesToBeAskedAbout(t *testing.T) {
	r := newRig(t, 2)
	for _, sandbox := range []string{"brief", "lasting"} {
		_, err := r.Lease(t.Context(), nodeapi.LeaseRequest{Attachment: nodeapi.Attachment{SandboxID: sandbox, IfName: "eth0", Network: "n"}, Netns: "/", NoDevice: true})
		r.must(err)
		timeline.Record(filepath.Join(r.opts.Timelines, sandbox)).Add(timeline.Span{Stage: "cni", End: 2 * time.Millisecond})
	}
	r.must(r.Release(t.Context(), nodeapi.Attachment{SandboxID: "brief", IfName: "eth0", Network: "n"}))
	for range 2 {
		if got := r.StageTimes()["cni"]; got.Count != 2 || got.Seconds != 0.004 || got.Buckets[0] != 0 || got.Buckets[1] != 2 {
			t.Errorf("got %+v", got)
		}
	}
}
