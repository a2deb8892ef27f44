package chart

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"fastiov/packages/internal/timeline"
)

func pod(label string, begins, boot time.Duration) Pod {
	return Pod{label, []timeline.Span{
		{Stage: "cni", Start: begins, End: begins + time.Millisecond},
		{Stage: "boot", Start: begins + time.Second, End: begins + time.Second + boot},
		{Stage: "fill", Start: begins + time.Second, End: begins + 2*time.Second},
	}}
}

func TestStagesThatOverlapAreDrawnOverEachOther(t *testing.T) {
	const want = `Stages of web
             0                                         4.00 s     took
cni          █···············································   1.0 ms
boot         ············████████████████████████████████████   3.00 s
fill         ············████████████························   1.00 s
`
	if got := Draw([]Pod{pod("web", time.Hour, 3*time.Second)}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestABurstShowsItsMeanStagesAndOneLineForEachPod(t *testing.T) {
	var pods []Pod
	for i := range time.Duration(7) {
		pods = append(pods, pod(fmt.Sprint("pod-", int(i)), i*time.Second, (i+1)*time.Second))
	}
	pods[0].Spans = append(pods[0].Spans, timeline.Span{Stage: "boot", Start: time.Hour, End: 2 * time.Hour})
	got := Draw(pods)
	if strings.Count(got, "\n") != 15 || !strings.Contains(got, "█   4.00 s   7.00 s\n") || !strings.Contains(got, " 14.00 s ") {
		t.Errorf("got\n%s", got)
	}
}
