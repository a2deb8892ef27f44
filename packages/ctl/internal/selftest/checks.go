package selftest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// vlan only has to be one that the two pods share. Their frames stay in the NIC.
	vlan         = 4000
	rateLimit    = 2 // Mbit/s
	measuredTime = 3 * time.Second
)

// checks run in this order, and each takes over the pods of the last.
var checks = []struct {
	name string
	run  func(*test, context.Context) (Verdict, string, error)
}{
	{"traffic", (*test).traffic},
	{"deferred map", (*test).deferredMap},
	{"reset", (*test).reset},
	{"spoof check", (*test).spoofCheck},
	{"vlan", (*test).vlan},
	{"rate limit", (*test).rateLimit},
}

func (t *test) traffic(ctx context.Context) (Verdict, string, error) {
	if err := errors.Join(t.replace(ctx, &t.answerer, nil), t.replace(ctx, &t.asker, nil)); err != nil {
		return Failed, "", err
	}
	_, err := t.exchange(ctx, 0)
	return OK, "pods on " + t.asker.vf + " and " + t.answerer.vf + " reach each other", err
}

// deferredMap sends both ways through pages that were mapped for DMA after their guests had started.
func (t *test) deferredMap(ctx context.Context) (Verdict, string, error) {
	r, err := t.exchange(ctx, measuredTime)
	t.fullRate = r.MbitPerSecond
	switch {
	case err == nil && r.Damaged > 0:
		err = fmt.Errorf("%d of %d frames came back changed", r.Damaged, r.Intact+r.Damaged)
	case !t.Config.FastPath.DecoupledZeroing:
		return Untested, "fast_path.decoupled_zeroing is off", err
	}
	return OK, fmt.Sprintf("%d frames came back unchanged", r.Intact), err
}

func (t *test) reset(ctx context.Context) (Verdict, string, error) {
	last := t.answerer.mac
	if err := t.replace(ctx, &t.answerer, nil); err != nil {
		return Failed, "", err
	}
	if _, err := t.exchange(ctx, 0); err != nil {
		return Failed, "", err
	}
	leaks, err := t.leaks(ctx, last, nil)
	if leaks {
		err = errors.New("the VF's next pod gets the frames for its last one")
	}
	return OK, "the VF's next pod works, and gets no frame for its last one", err
}

func (t *test) spoofCheck(ctx context.Context) (Verdict, string, error) {
	leaks, err := t.leaks(ctx, t.answerer.mac, net.HardwareAddr{2, 0, 0, 0, 0, 1})
	if leaks {
		return NotEnforced, "a pod can send from another's MAC", err
	}
	return Enforced, "a frame with a false source is dropped", err
}

func (t *test) vlan(ctx context.Context) (Verdict, string, error) {
	if err := t.replace(ctx, &t.asker, settings{"vlan": vlan}); err != nil {
		return NotEnforced, "no pod starts with it: " + err.Error(), nil
	}
	leaks, err := t.hearEachOther(ctx)
	if err == nil {
		err = t.replace(ctx, &t.answerer, settings{"vlan": vlan})
	}
	if err == nil {
		_, err = t.exchange(ctx, 0)
	}
	// On one VLAN they must, or the silence before meant nothing.
	if err == nil {
		var heard bool
		if heard, err = t.hearEachOther(ctx); err == nil && !heard {
			err = errors.New("the pods keep no note of what they hear")
		}
	}
	if leaks {
		return NotEnforced, "frames pass between a pod on a VLAN and an untagged one", err
	}
	return Enforced, "a pod reaches one on its VLAN, and no untagged one", err
}

func (t *test) rateLimit(ctx context.Context) (Verdict, string, error) {
	if err := t.replace(ctx, &t.answerer, nil); err != nil {
		return Failed, "", err
	}
	if err := t.replace(ctx, &t.asker, settings{"max_tx_rate": rateLimit}); err != nil {
		return NotEnforced, "no pod starts with it: " + err.Error(), nil
	}
	r, err := t.exchange(ctx, measuredTime)
	return judgeRate(t.fullRate, r.MbitPerSecond), fmt.Sprintf("%.1f Mbit/s with a limit of %d, and %.1f without", r.MbitPerSecond, rateLimit, t.fullRate), err
}

func judgeRate(full, limited float64) Verdict {
	switch {
	case limited > 1.5*rateLimit:
		return NotEnforced
	case full < 3*rateLimit:
		return Untested
	}
	return Enforced
}
