package selftest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"fastiov/packages/ctl/internal/echo"
	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

const (
	networkFolder = "/run/fastiov-selftest"
	podMemory     = 128 * spelling.MiB
	// silence is how long a frame must stay unanswered to count as dropped.
	silence = 3 * time.Second
)

// settings are keys of the CNI plugin.
type settings map[string]any

// place is a VF, and the pod that has it now.
type place struct {
	vf  string
	pod testpod.Pod
	mac net.HardwareAddr
}

// replace gives a VF to a new pod with a new MAC, which answers echoes.
func (t *test) replace(ctx context.Context, p *place, keys settings) (err error) {
	p.mac = make(net.HardwareAddr, 6)
	_, _ = rand.Read(p.mac)
	p.mac[0] = 2
	plugin := settings{
		"type": "fastiov", "deviceID": p.vf, "mac": p.mac.String(),
		"ipam": settings{"type": "static", "addresses": []settings{{"address": "192.0.0.8/32"}}},
	}
	maps.Copy(plugin, keys)
	network, _ := json.Marshal(settings{"cniVersion": "1.0.0", "name": "fastiov-probe", "plugins": []settings{plugin}})
	if err := atomicfile.Write(networkFolder+"/probe.conflist", network); err != nil {
		return err
	}
	// containerd doesn't say when it has read the file, but the pod's MAC does.
	for pause := range time.Duration(3) {
		time.Sleep(pause * time.Second)
		if err = t.start(ctx, p); err == nil {
			break
		}
	}
	return err
}

func (t *test) start(ctx context.Context, p *place) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*t.Config.Timeouts.Start+4*t.Config.Timeouts.Call)
	defer cancel()
	if err := t.runtime.Remove(ctx, p.pod); err != nil {
		return err
	}
	if p.pod, err = t.runtime.Start(ctx, testpod.Selftest, podMemory, "selftest-echo"); err != nil {
		return err
	}
	node, err := t.Describe(ctx)
	if err == nil && !slices.ContainsFunc(node.VFs, func(vf nodeapi.VF) bool { return vf.SandboxID == p.pod.SandboxID && vf.MAC == p.mac.String() }) {
		return errors.New("containerd has not read " + networkFolder)
	}
	return err
}

func (t *test) ask(ctx context.Context, from place, q echo.Question) (r echo.Result, _ error) {
	ctx, cancel := context.WithTimeout(ctx, q.Patience+q.Duration+t.Config.Timeouts.Call)
	defer cancel()
	question, _ := json.Marshal(q)
	output, err := t.runtime.Exec(ctx, from.pod, "selftest-echo", string(question))
	if err == nil {
		err = json.Unmarshal(output, &r)
	}
	return r, err
}

// exchange fails unless the second pod answers the first.
func (t *test) exchange(ctx context.Context, duration time.Duration) (echo.Result, error) {
	r, err := t.ask(ctx, t.asker, echo.Question{To: t.answerer.mac, Patience: t.Config.Timeouts.Call, Duration: duration})
	if err == nil && r.Intact+r.Damaged == 0 {
		err = errors.New("a pod on " + t.answerer.vf + " does not answer one on " + t.asker.vf)
	} else if err == nil && r.Damaged == 0 && duration > 0 && r.MbitPerSecond == 0 {
		err = errors.New("the traffic stopped after its first frame")
	}
	return r, err
}

// leaks reports whether a frame that the NIC should drop is answered.
func (t *test) leaks(ctx context.Context, to, from net.HardwareAddr) (bool, error) {
	r, err := t.ask(ctx, t.asker, echo.Question{To: to, From: from, Patience: silence})
	return r.Intact+r.Damaged > 0, err
}

// hearEachOther reports whether a frame of either pod reaches the other, even if no answer comes back.
func (t *test) hearEachOther(ctx context.Context) (heard bool, _ error) {
	for _, turn := range []struct {
		from, to place
		patience time.Duration
	}{{t.asker, t.answerer, silence}, {t.answerer, t.asker, silence}, {t.asker, t.answerer, 0}} {
		r, err := t.ask(ctx, turn.from, echo.Question{To: turn.to.mac, Patience: turn.patience})
		if heard = heard || r.HasHeard; err != nil {
			return false, err
		}
	}
	return heard, nil
}
