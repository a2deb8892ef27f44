package daemon

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/taps"
)

// kernelLinks stands for the kernel. It maps each slot to its link's index.
type kernelLinks struct {
	mu      sync.Mutex
	indexes map[int]int
	made    int
	refuse  error
}

func (k *kernelLinks) Slots() ([]int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Sorted(maps.Keys(k.indexes)), nil
}

func (k *kernelLinks) Make(_ config.SoftwareNetwork, tap *taps.Tap) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.indexes[tap.Slot] != 0 {
		return errors.New("the name is taken")
	}
	k.made++
	tap.Index, k.indexes[tap.Slot] = k.made, k.made
	return nil
}

func (k *kernelLinks) Exists(tap taps.Tap) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.indexes[tap.Slot] == tap.Index
}

func (k *kernelLinks) Check(string) error { return nil }

func (k *kernelLinks) Assign(tap *taps.Tap, _ []netip.Prefix) error {
	if tap.MTU = 1400; tap.MAC == "" {
		tap.MAC = fmt.Sprintf("02:7a:00:00:00:%02x", tap.Index)
	}
	return k.refuse
}

func (k *kernelLinks) Destroy(slot int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.indexes, slot)
	return nil
}

func (k *kernelLinks) has(file string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(k.indexes)), func(index int) bool { return taps.Tap{Index: index}.File() == file })
}

func (k *kernelLinks) count() int {
	slots, _ := k.Slots()
	return len(slots)
}

func newTapRig(t *testing.T, kind string, spare int) (*rig, *kernelLinks) {
	r, links := newRig(t, 1), &kernelLinks{indexes: map[int]int{}}
	r.restart(func(opts *Options) {
		opts.Links, opts.Config.SoftwareNetworks = links, []config.SoftwareNetwork{{Name: "soft", Kind: kind, Link: "eth1", Spare: spare}}
	})
	r.awaitSpare(spare)
	return r, links
}

// soon polls, since the pool announces nothing.
func (r *rig) soon(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("never: ", what)
		}
	}
}

func (r *rig) awaitSpare(count int) {
	r.t.Helper()
	r.soon("the pool is full", func() bool { return r.taps.List()[0].Spare == count })
}

func orTap(in *nodeapi.LeaseRequest) {
	in.Software, in.AnyMAC = &nodeapi.Software{Network: "soft"}, true
}

func onTap(in *nodeapi.LeaseRequest) { orTap(in); in.NoDevice = true }

// tryTap applies the options last, so that they can change the interface.
func (r *rig) tryTap(sandbox string, options ...option) (nodeapi.Device, error) {
	in := r.request(sandbox)
	in.Interface.Addresses = []netip.Prefix{netip.MustParsePrefix("192.0.2.7/24")}
	for _, change := range options {
		change(&in)
	}
	return r.Lease(r.t.Context(), in)
}

func (r *rig) tap(sandbox string, options ...option) nodeapi.Device {
	r.t.Helper()
	device, err := r.tryTap(sandbox, options...)
	r.must(err)
	return device
}

func TestATapIsMadeAheadInIdleTimeAndServesOnePod(t *testing.T) {
	r, links := newTapRig(t, config.MACVTap, 1)
	r.must(r.AwaitTurn(t.Context(), nodeapi.TurnRequest{LeaseRequest: r.request("first", onTap)}))
	first := r.tap("first", onTap)
	if first.Tap != "/dev/tap1" || first.Interface.MAC != "02:7a:00:00:00:01" || first.Interface.MTU != 1400 {
		t.Errorf("the pod did not get the spare device: %+v", first)
	}
	grant, err := r.tryAdmit("first", 0)
	if r.must(err); len(grant.Devices) != 0 || len(grant.Taps) != 1 || links.count() != 1 {
		t.Errorf("the grant has %+v and %+v, and there are %d links during the start", grant.Devices, grant.Taps, links.count())
	}
	if r.del("first"); !links.has(first.Tap) {
		t.Error("the tap went while a VMM could still open it")
	}
	r.leave("first")
	r.soon("the tap is destroyed", func() bool { return !links.has(first.Tap) })
	r.awaitSpare(1)
	second := r.tap("second", onTap)
	if r.del("first"); second.Tap == first.Tap || !links.has(second.Tap) {
		t.Errorf("after %s and a late DEL, the next pod has %s", first.Tap, second.Tap)
	}
}

func TestAPodFallsBackOnlyWhenNoVFIsFree(t *testing.T) {
	r, links := newTapRig(t, config.IPVTap, 0)
	if got := r.tap("first", orTap); got.Address != firstVF || links.count() != 0 {
		t.Errorf("with a free VF: %+v", got)
	}
	if got := r.tap("second", orTap); got.Address != "" || !links.has(got.Tap) {
		t.Errorf("with none: %+v", got)
	}
	_, err := r.tryTap("named", orTap, func(in *nodeapi.LeaseRequest) { in.Selector.Address = firstVF })
	r.refused(err, nodeapi.CodeExhausted, "no free VF with deviceID")
	_, err = r.tryTap("tagged", orTap, func(in *nodeapi.LeaseRequest) { in.Settings.VLAN = 7 })
	r.refused(err, nodeapi.CodeInvalid, "would leave VLAN 7")
	if r.del("second"); links.count() != 0 {
		t.Errorf("%d links are left", links.count())
	}
}

func TestARestartKeepsLeasedTapsAndReplacesTheOthers(t *testing.T) {
	r, links := newTapRig(t, config.MACVTap, 2)
	kept := r.tap("kept", onTap)
	r.awaitSpare(2)
	r.restart(func(*Options) {})
	r.awaitSpare(2)
	if !links.has(kept.Tap) || links.has("/dev/tap2") || links.count() != 3 {
		t.Errorf("the links are %v", links.indexes)
	}
	_, err := r.Inspect(t.Context(), eth0("kept"))
	r.must(err)
	r.restart(func(opts *Options) { opts.Config.SoftwareNetworks = nil })
	r.del("kept")
	r.soon("all links are gone", func() bool { return links.count() == 0 })
}

func TestATapThatIsRefusedLeavesNothing(t *testing.T) {
	r, links := newTapRig(t, config.IPVTap, 0)
	for words, change := range map[string]option{
		`did you mean "soft"`:     func(in *nodeapi.LeaseRequest) { in.Software.Network = "sotf" },
		"0 addresses are refused": func(in *nodeapi.LeaseRequest) { in.Interface.Addresses = nil },
		"carries only IPv4":       func(in *nodeapi.LeaseRequest) { in.Interface.Addresses[0] = netip.MustParsePrefix("2001:db8::7/64") },
		"has its link's":          func(in *nodeapi.LeaseRequest) { in.AnyMAC = false },
		`needs the kind "tenant"`: func(in *nodeapi.LeaseRequest) { in.Software.Group.Egress = []nodeapi.Rule{} },
		"which is 1400":           func(in *nodeapi.LeaseRequest) { in.Interface.MTU = 1500 },
	} {
		_, err := r.tryTap("pod", onTap, change)
		r.refused(err, nodeapi.CodeInvalid, words)
	}
	links.refuse = errors.New("the kernel says no")
	_, err := r.tryTap("pod", onTap)
	r.refused(err, "", "the kernel says no")
	if links.count() != 0 || r.files() != nil {
		t.Errorf("left behind: %v, %q", links.indexes, r.files())
	}
}
