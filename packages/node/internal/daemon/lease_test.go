package daemon

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/prepare"
	"fastiov/packages/node/internal/state"
)

var firstVF = devicetest.VF(1, 0)

func TestThirtyPodsOverSevenVFsLeaveTheNodeAsItWas(t *testing.T) {
	r := newRig(t, 7)
	atBoot := r.Describe()
	for i := range 30 {
		id := fmt.Sprint("pod", i)
		p := r.start(id)
		r.expect(p.vf, nodeapi.InUse)
		p.killVMM()
		r.leave(id)
		r.del(id)
	}
	if diff := cmp.Diff(atBoot, r.Describe()); diff != "" || r.files() != nil {
		t.Errorf("left behind: %q\n%s", r.files(), diff)
	}
}

func TestABurstGetsEachVFOnceAndTheRestAreToldWhatRanOut(t *testing.T) {
	r := newRig(t, 100, 100)
	var burst sync.WaitGroup
	errs := make([]error, 210)
	for i := range errs {
		burst.Go(func() { errs[i] = r.tryLease(fmt.Sprint("pod", i)) })
	}
	burst.Wait()
	failed := 0
	for _, err := range errs {
		if err != nil {
			failed++
			r.refused(err, nodeapi.CodeExhausted, "no free VF on this node: of 200, 200 leased")
		}
	}
	if holders := len(r.Describe().Sandboxes); failed != 10 || holders != 200 {
		t.Errorf("%d failed, and %d hold a VF", failed, holders)
	}
}

func TestASlowDriverHoldsUpNoOtherLeaseAndADeleteMeanwhileUndoesItsOwn(t *testing.T) {
	r := newRig(t, 2)
	r.restart(impatient)
	stalled, resume := r.stall()
	slow := make(chan error)
	go func() { slow <- r.tryLease("slow") }()
	<-stalled
	r.lease("quick")
	r.del("slow")
	r.expect(firstVF, nodeapi.Releasing)
	resume()
	r.refused(<-slow, "", "deleted while it was being made")
	r.await(firstVF, nodeapi.Free)
	if diff := cmp.Diff(devicetest.DefaultSettings(), r.machine.Settings(1, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestAPodsSettingsReachThePFAndNotTheNextPod(t *testing.T) {
	r := newRig(t, 1)
	r.lease("first", func(in *nodeapi.LeaseRequest) {
		in.Settings = nodeapi.Settings{MAC: "02:aa:00:00:00:01", VLAN: 7, QoS: 3, AllowSpoofing: true, Trust: true, MaxTxRate: 100}
	})
	if got := r.machine.Settings(1, 0); got.Mac.String() != "02:aa:00:00:00:01" ||
		got.Vlan != 7 || got.Qos != 3 || got.Spoofchk || got.Trust != 1 || got.MaxTxRate != 100 {
		t.Errorf("the PF has %+v", got)
	}
	r.del("first")
	if diff := cmp.Diff(devicetest.DefaultSettings(), r.machine.Settings(1, 0)); diff != "" {
		t.Error(diff)
	}
}

func TestALeaseThatFailsOrIsAbandonedIsGivenBack(t *testing.T) {
	r := newRig(t, 1)
	r.refused(r.tryLease("pod", func(in *nodeapi.LeaseRequest) {
		in.Settings.VLAN, in.Settings.LinkState = 9, nodeapi.LinkEnable
	}), "", "refused to set link_state")
	r.expect(firstVF, nodeapi.Free)
	if diff := cmp.Diff(devicetest.DefaultSettings(), r.machine.Settings(1, 0)); diff != "" {
		t.Error(diff)
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Lease(gone, r.request("pod"))
	r.refused(err, "", "canceled")
	r.await(firstVF, nodeapi.Free)
}

func TestAGuestIsToldNotToWaitForALinkThatIsDisabled(t *testing.T) {
	for state, want := range map[nodeapi.LinkState]bool{nodeapi.LinkAuto: false, nodeapi.LinkEnable: false, nodeapi.LinkDisable: true} {
		var l lease
		if l.Settings.LinkState = state; l.grant().Interface.NoCarrier != want {
			t.Errorf("link state %d: got %+v", state, l.grant())
		}
	}
}

func TestAVFIsFreeOnlyWhenItsVMMHasExitedAndItsGroupOpens(t *testing.T) {
	r := newRig(t, 1)
	p := r.start("old")
	r.del("old")
	r.expect(p.vf, nodeapi.Releasing)
	next := make(chan error)
	go func() { next <- r.tryLease("new") }()
	r.machine.Hold(p.vf, true)
	p.killVMM()
	r.until("the release waits for the group", func() bool { return strings.Contains(r.vf(p.vf).Reason, "/dev/vfio/") })
	r.machine.Hold(p.vf, false)
	r.must(<-next)

	r.del("old")
	if vf := r.vf(p.vf); vf.SandboxID != "new" || vf.State != nodeapi.Leased || r.machine.Settings(1, 0).Mac.String() != vf.MAC {
		t.Errorf("a late DEL left the next owner with %+v", vf)
	}
}

func TestAVFWaitsForAVMMThatMayYetStartAndALeaseWaitsOnlySoLong(t *testing.T) {
	r := newRig(t, 1)
	r.restart(impatient)
	r.lease("old")
	_, err := r.tryAdmit("old", 0)
	r.must(err)
	r.del("old")
	r.refused(r.tryLease("new"), nodeapi.CodeExhausted, "1 releasing; none came back within 10ms")
	r.leave("old")
	r.await(firstVF, nodeapi.Free)
}

func TestAPFWithNoLinkServesNobodyAndComesBackWhole(t *testing.T) {
	r := newRig(t, 2, 1)
	r.restart(impatient)
	r.lease("limited", func(in *nodeapi.LeaseRequest) { in.Settings.MaxTxRate = 100 })
	r.machine.Unplug(1, true)
	_, err := r.Inspect(t.Context(), eth0("limited"))
	r.refused(err, "", "PF eth1 (0000:01:00.0) has no link")

	// The rate can't be reset without a link. By the fifth try, that has outlasted the timeout.
	tries := make(chan struct{}, 100)
	r.machine.BeforeSet = func(_, setting string) error {
		if setting == "rate" {
			tries <- struct{}{}
		}
		return nil
	}
	r.del("limited")
	if got := r.lease("a"); got != devicetest.VF(2, 0) {
		t.Errorf("leased %s", got)
	}
	r.refused(r.tryLease("b"), nodeapi.CodeExhausted, "1 unusable; PF eth1 (0000:01:00.0) has no link")
	for range 5 {
		<-tries
	}
	r.machine.Unplug(1, false)
	r.await(firstVF, nodeapi.Free)
}

func TestAVFThatWillNotResetIsQuarantinedUntilTheOperatorReleasesIt(t *testing.T) {
	r := newRig(t, 1)
	r.restart(impatient)
	r.lease("pod", func(in *nodeapi.LeaseRequest) { in.Settings.Trust = true })
	r.machine.BeforeSet = func(string, string) error { return syscall.EIO }
	r.del("pod")
	r.until("the lease ends", func() bool { return len(r.Describe().Sandboxes) == 0 })
	r.restart(func(opts *Options) { opts.Config.Timeouts.Call = patience })
	r.refused(r.tryLease("next"), nodeapi.CodeExhausted, "is quarantined: its settings can't be reset")

	r.machine.BeforeSet = nil
	r.must(r.Reinstate(t.Context(), nodeapi.ReinstateRequest{Address: firstVF}))
	r.expect(firstVF, nodeapi.Free)
	if r.machine.Settings(1, 0).Trust != 0 {
		t.Error("the VF is still trusted")
	}
	r.refused(r.Quarantine(t.Context(), nodeapi.QuarantineRequest{Address: "../x"}), nodeapi.CodeNotFound, "is no VF")
}

func TestAVFThatSharesItsGroupCannotBeReleased(t *testing.T) {
	r := newRig(t, 1)
	r.machine.Set("/sys/kernel/iommu_groups/1000/devices/0000:00:1f.0", "")
	r.must(prepare.Node{Host: r.opts.Host, Store: r.opts.Store, Config: r.opts.Config}.Pools(t.Context()))
	r.expect(firstVF, nodeapi.Quarantined)
	r.refused(r.Reinstate(t.Context(), nodeapi.ReinstateRequest{Address: firstVF}), nodeapi.CodeInvalid, "ACS")
}

func TestALeaseBacksOffFromAPoolThatWasWithdrawnAsItWasMade(t *testing.T) {
	r := newRig(t, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	l, err := r.claim(t.Context(), r.request("pod"), nil)
	r.must(err)
	r.must(r.opts.Store.Publish(state.Inventory{}))
	r.refused(r.configure(l), nodeapi.CodeExhausted, "being rebuilt")
}

func TestWrongRequestsAreRefusedByName(t *testing.T) {
	r := newRig(t, 2, 2)
	from := func(pool, address string) option {
		return func(in *nodeapi.LeaseRequest) { in.Selector = nodeapi.Selector{Pool: pool, Address: address} }
	}
	fixedMAC := func(in *nodeapi.LeaseRequest) { in.Settings.MAC = "02:aa:00:00:00:01" }
	want := devicetest.VF(2, 1)
	if got := r.lease("pod", from("eth2", want), fixedMAC); got != want {
		t.Errorf("leased %s, want %s", got, want)
	}
	r.refused(r.tryLease("pod"), nodeapi.CodeExists, "already has eth0")
	r.refused(r.tryLease("b", fixedMAC), nodeapi.CodeInvalid, "is taken by sandbox pod")
	r.refused(r.tryLease("b", from("", want)), nodeapi.CodeExhausted, "no free VF with deviceID "+want)
	r.refused(r.tryLease("b", from("eht1", "")), nodeapi.CodeInvalid, "accepted: eth1, eth2")
	r.refused(r.tryLease("b", from("eth1", want)), nodeapi.CodeInvalid, "is no VF in pool eth1")
	r.refused(r.tryLease("../b"), nodeapi.CodeInvalid, "letters, digits")
}

func TestGCReleasesOnlyItsOwnNetworksStaleAttachments(t *testing.T) {
	r := newRig(t, 3)
	r.lease("valid")
	r.lease("stale")
	r.lease("elsewhere", func(in *nodeapi.LeaseRequest) { in.Network = "other" })
	released, err := r.Collect(t.Context(), nodeapi.CollectRequest{Network: "net", Valid: []nodeapi.Attachment{eth0("valid")}})
	r.must(err)
	if left := r.Describe().Sandboxes; !cmp.Equal(released, []nodeapi.Attachment{eth0("stale")}) || !cmp.Equal(left, []string{"elsewhere", "valid"}) {
		t.Errorf("released %v, and left %v", released, left)
	}
}

func TestARestartKeepsLivePodsAndSettlesTheRest(t *testing.T) {
	r := newRig(t, 6)
	live, dead, leaving := r.start("live"), r.start("dead"), r.start("leaving")
	r.del("leaving")
	netns := t.TempDir()
	abandoned := r.lease("abandoned", func(in *nodeapi.LeaseRequest) { in.Netns = netns })
	halfMade, foreign := r.lease("half-made"), devicetest.VF(1, 5)
	r.restart(func(opts *Options) {
		dead.killShim()
		dead.killVMM()
		leaving.killVMM()
		r.must(os.Remove(netns))
		record := r.leases[halfMade].Lease
		record.Configured = false
		r.must(opts.Store.Leases.Put(halfMade, record))
		r.machine.Hold(foreign, true)
	})
	r.expect(live.vf, nodeapi.InUse)
	r.expect(dead.vf, nodeapi.Leased)
	r.expect(foreign, nodeapi.Releasing)
	for _, address := range []string{leaving.vf, abandoned, halfMade} {
		r.await(address, nodeapi.Free)
	}
	if free := r.Describe().Memory.FreeBytes; free != 512*mib {
		t.Errorf("%d MiB are free, with two shims alive", free/mib)
	}
	live.killVMM()
	r.await(live.vf, nodeapi.Leased)
}

func TestADeleteUnderAnotherNetworksNameFreesOnlyTheVFOfAGuestThatHasEnded(t *testing.T) {
	r := newRig(t, 1)
	p, renamed := r.start("pod"), eth0("pod")
	renamed.Network = "renamed"
	r.must(r.Release(t.Context(), renamed))
	r.expect(p.vf, nodeapi.InUse)
	p.killVMM()
	r.leave("pod")
	r.must(r.Release(t.Context(), renamed))
	r.expect(p.vf, nodeapi.Free)
}
