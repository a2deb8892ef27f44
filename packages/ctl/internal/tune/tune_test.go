package tune

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

var present = nodeapi.Limits{Starts: 4}

func searchWith(t *testing.T, seed uint64, seconds func(nodeapi.Limits) float64) Outcome {
	out, err := Options{Pods: 32, Trials: 25, Rounds: 4, Seed: seed}.search(t.Context(), candidates(present, nodeapi.Limits{}, 4, 32)[:1500],
		func(_ context.Context, limits nodeapi.Limits) (Burst, error) {
			return Burst{Limits: limits, Last: seconds(limits)}, nil
		})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestTheSearchFindsAStageThatIsContended(t *testing.T) {
	// Every start beside the others helps, and every VMM beside two others costs a fifth.
	truth := func(l nodeapi.Limits) float64 {
		return (1 + 4/float64(l.Starts)) * (1 + 0.2*math.Abs(float64(cmp.Or(l.VMM, l.Starts)-2)))
	}
	for seed := range uint64(4) {
		noise := rand.New(rand.NewPCG(seed, 1))
		out := searchWith(t, seed, func(l nodeapi.Limits) float64 { return truth(l) * (1 + 0.02*noise.NormFloat64()) })
		if !out.Won || out.Best.VMM != 2 || out.Best.Starts <= present.Starts || math.Abs(out.Gain-(1-truth(out.Best)/truth(present))) > 0.05 {
			t.Errorf("seed %d: got %v, with a gain of %.2f, and won is %t", seed, out.Best, out.Gain, out.Won)
		}
	}
}

func TestPresentLimitsThatAreTheBestStay(t *testing.T) {
	out := searchWith(t, 1, func(l nodeapi.Limits) float64 { return map[bool]float64{true: 1, false: 1.5}[l == present] })
	if out.Won || out.Best != present || len(out.Trials) != 25 {
		t.Errorf("got %+v", out)
	}
}

func TestNewLimitsMustWinEveryRoundAndByEnough(t *testing.T) {
	for name, c := range map[string]struct {
		// The present limits go first, and then every second round.
		seconds []float64
		won     bool
	}{
		"a clear win":              {[]float64{10, 9, 9, 10}, true},
		"a lost round":             {[]float64{10, 5, 11, 10}, false},
		"a win by too little":      {[]float64{10, 9.9, 9.9, 10}, false},
		"a machine that speeds up": {[]float64{10, 9, 8, 7}, false},
	} {
		out := Outcome{Present: present, Best: nodeapi.Limits{Starts: 8}}
		err := out.confirm(t.Context(), 2, func(_ context.Context, limits nodeapi.Limits) (b Burst, _ error) {
			b, c.seconds = Burst{Limits: limits, Last: c.seconds[0]}, c.seconds[1:]
			return b, nil
		})
		if err != nil || out.Won != c.won {
			t.Errorf("%s: got %+v and %v", name, out, err)
		}
	}
}

func TestABurstThatFailsEndsTheSearch(t *testing.T) {
	failure := errors.New("no VF")
	out, err := Options{Pods: 8, Trials: 5}.search(t.Context(), candidates(present, nodeapi.Limits{}, 4, 8),
		func(context.Context, nodeapi.Limits) (Burst, error) { return Burst{}, failure })
	if !errors.Is(err, failure) || out.Won {
		t.Errorf("got %+v and %v", out, err)
	}
}

func TestCandidatesKeepNodeTomlsOwnLimitsAndStayFew(t *testing.T) {
	own := nodeapi.Limits{Starts: 6, VMM: 2}
	all := candidates(own, own, 4, 32)
	if len(all) < 100 || slices.ContainsFunc(all, func(l nodeapi.Limits) bool { return l.Starts != 6 || l.VMM != 2 }) {
		t.Errorf("got %v", all)
	}
	if all := candidates(nodeapi.Limits{Starts: 1}, nodeapi.Limits{Starts: 1}, 4, 32); len(all) != 1 {
		t.Errorf("got %v", all)
	}
	all = candidates(nodeapi.Limits{Starts: 512}, nodeapi.Limits{}, 512, mostPods)
	if points := slices.Concat(coordinates(all, mostPods)...); len(all) > 12000 || slices.Min(points) != 0 || slices.Max(points) != 1 {
		t.Errorf("got %d, from %v to %v", len(all), slices.Min(points), slices.Max(points))
	}
}

func TestABurstIsSizedToTheNodeOrRefused(t *testing.T) {
	n := Node{Config: config.Default(), CPUs: 2}
	node := nodeapi.Node{
		VFs:    append(slices.Repeat([]nodeapi.VF{{State: nodeapi.Free}}, 5), nodeapi.VF{State: nodeapi.Quarantined}, nodeapi.VF{State: nodeapi.Free, Reason: "no link"}),
		Memory: nodeapi.Memory{TotalBytes: 2 << 30}, ConfigDigest: n.Config.Digest(),
	}
	for o, pods := range map[Options]int{{}: 5, {Network: "none"}: 8, {Network: "none", MemoryBytes: 64 << 20}: 16, {Network: "node", Pods: 7}: 7} {
		if got, err := n.fit(o, node); err != nil || got.Pods != pods {
			t.Errorf("%+v: got %+v and %v", o, got, err)
		}
	}
	for o, want := range map[Options]string{{Pods: 6}: "VFs for 5 pods", {MemoryBytes: 2 << 30}: "huge pages for 1 pods"} {
		if _, err := n.fit(o, node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", o, err)
		}
	}
	node.Sandboxes = []string{"a"}
	if _, err := n.fit(Options{}, node); err == nil || !strings.Contains(err.Error(), "the node has 1 pods") {
		t.Errorf("got %v", err)
	}
}
