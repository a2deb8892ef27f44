package daemon

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/process"
)

// warmRig has one PF, and a pool that is to hold so many guests of 128 MiB. A guest's VMM ends with its shim.
func warmRig(t *testing.T, vfs, least, most int) *rig {
	r := newRig(t, vfs)
	r.restart(func(opts *Options) {
		opts.Config.Warm.MinGuests, opts.Config.Warm.MaxGuests = least, most
		opts.EndGuest = func(_ context.Context, _, id string) error {
			guests, err := opts.Store.Guests.All()
			_ = guests[id].VMM.Kill()
			return err
		}
	})
	return r
}

type warmGuest struct {
	nodeapi.WarmGrant
	shim    process.ID
	killVMM func()
}

func (w warmGuest) vf() string { return w.Devices[0].Address }

func (r *rig) reserve() (w warmGuest, err error) {
	pid, _ := r.spawn()
	w.shim, _ = process.Find(pid)
	w.WarmGrant, err = r.ReserveWarm(r.t.Context(), pid)
	return w, err
}

func (r *rig) warmUp() warmGuest {
	r.t.Helper()
	w, err := r.reserve()
	r.must(err)
	var vmm int
	vmm, w.killVMM = r.spawn()
	r.must(r.Launched(r.t.Context(), nodeapi.LaunchedRequest{SandboxID: w.ID, VMMPID: vmm}))
	r.must(r.Warmed(r.t.Context(), nodeapi.WarmedRequest{ID: w.ID}))
	return w
}

func (r *rig) admitTo(w warmGuest, in nodeapi.AdmitRequest) (nodeapi.Grant, error) {
	in.ShimPID = w.shim.PID
	return r.Admit(r.t.Context(), in)
}

func (r *rig) expectEnded(w warmGuest) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	r.must(w.shim.Wait(ctx))
}

func anyMAC(in *nodeapi.LeaseRequest) { in.AnyMAC = true }

func TestAPodTakesAWarmGuestWithItsMACAndGrowsIt(t *testing.T) {
	r := warmRig(t, 3, 1, 1)
	w := r.warmUp()
	r.expect(w.vf(), nodeapi.Warm)
	if node := r.Describe(); len(node.Pods)+len(node.Sandboxes) > 0 || node.Memory.FreeBytes != gib || node.Warm.Ready != 1 {
		t.Errorf("with one warm guest, the node is %+v", node)
	}
	leased, err := r.Lease(t.Context(), r.request("a", anyMAC))
	r.must(err)
	if leased.Address != w.vf() || leased.Interface.MAC != w.Devices[0].Interface.MAC || leased.Rebind {
		t.Fatalf("the pod got %+v, and the warm guest has %+v", leased, w.Devices)
	}
	if socket, _ := os.Readlink(r.warmLink("a")); socket != w.Socket {
		t.Errorf("the launcher is sent to %q, and not %q", socket, w.Socket)
	}
	grant, err := r.admitTo(w, nodeapi.AdmitRequest{SandboxID: "a", MemoryLimit: 302 * mib, MilliCPUs: 2000})
	r.must(err)
	if node := r.Describe(); !grant.Warm || grant.MemoryBytes != 300*mib || grant.VCPUs != 2 || node.Memory.FreeBytes != gib-300*mib || node.Warm.Hits != 1 {
		t.Errorf("the grant is %+v, and the node %+v", grant, node)
	}
	r.expect(w.vf(), nodeapi.InUse)

	w.killVMM()
	r.leave("a")
	r.del("a")
	r.await(w.vf(), nodeapi.Free)
	if _, err := os.Lstat(r.warmLink("a")); err == nil || len(r.files()) > 0 {
		t.Errorf("left behind: %v, and the link: %v", r.files(), err)
	}
}

func TestAPodWithAnotherMACOrVLANHasTheDriverBoundAgain(t *testing.T) {
	for name, change := range map[string]option{
		"MAC":  func(*nodeapi.LeaseRequest) {},
		"VLAN": func(in *nodeapi.LeaseRequest) { in.AnyMAC, in.Settings.VLAN = true, 7 },
	} {
		t.Run(name, func(t *testing.T) {
			r := warmRig(t, 2, 1, 1)
			w := r.warmUp()
			leased, err := r.Lease(t.Context(), r.request("a", change))
			r.must(err)
			if leased.Address != w.vf() || !leased.Rebind {
				t.Errorf("the pod got %+v", leased)
			}
			_, err = r.Inspect(t.Context(), eth0("a"))
			r.must(err)
		})
	}
}

func TestThePoolFollowsTheVLANsThatPodsUse(t *testing.T) {
	r := warmRig(t, 7, 0, 4)
	if _, err := r.reserve(); rpc.Code(err) != nodeapi.CodeExhausted {
		t.Fatalf("before any pod: %v", err)
	}
	r.lease("a", func(in *nodeapi.LeaseRequest) { in.Settings.VLAN = 7 })
	_, err := r.tryAdmit("a", 0)
	r.must(err)
	r.lease("small")
	_, err = r.tryAdmit("small", 64*mib)
	r.must(err)
	for range 2 {
		if vf := r.vf(r.warmUp().vf()); vf.VLAN != 7 {
			t.Errorf("a warm VF is %+v", vf)
		}
	}
	if _, err := r.reserve(); err == nil || r.Describe().Warm.Misses != 1 {
		t.Errorf("one pod that fits has led to %+v", r.Describe().Warm)
	}
}

func TestNothingIsWarmedWhileAPodStarts(t *testing.T) {
	r := warmRig(t, 2, 1, 1)
	r.must(r.AwaitTurn(t.Context(), nodeapi.TurnRequest{LeaseRequest: r.request("a")}))
	_, err := r.reserve()
	r.refused(err, nodeapi.CodeExhausted, "no warm guest is wanted")
	r.del("a")
	r.warmUp()
}

func TestAPodThatDoesNotFitIsAdmittedColdOnceItsShimHasEndedTheGuest(t *testing.T) {
	for name, in := range map[string]nodeapi.AdmitRequest{
		"smaller":     {MemoryLimit: 64 * mib},
		"more vCPUs":  {MilliCPUs: 4000},
		"with a link": {HasLinks: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := warmRig(t, 1, 1, 1)
			r.restart(func(opts *Options) { opts.Config.Warm.MaxVCPUs = 2 })
			w := r.warmUp()
			in.SandboxID = "a"
			r.lease("a", anyMAC)
			_, err := r.admitTo(w, in)
			r.refused(err, nodeapi.CodeUnfit, "does not fit")
			w.killVMM()
			r.leave(w.ID)
			grant, err := r.admitTo(w, in)
			if r.must(err); grant.Warm || grant.Devices[0].Address != w.vf() {
				t.Errorf("the grant is %+v", grant)
			}
		})
	}
}

func TestAClaimedGuestNeverGoesBackToThePool(t *testing.T) {
	t.Run("the pod is deleted", func(t *testing.T) {
		r := warmRig(t, 1, 1, 1)
		w := r.warmUp()
		r.lease("a", anyMAC)
		r.del("a")
		r.expectEnded(w)
		r.await(w.vf(), nodeapi.Free)
	})
	t.Run("another shim comes", func(t *testing.T) {
		r := warmRig(t, 1, 1, 1)
		w := r.warmUp()
		r.lease("a", anyMAC)
		grant, err := r.tryAdmit("a", 0)
		if r.must(err); grant.Warm || !w.shim.Exited() {
			t.Errorf("the grant is %+v, beside a shim that has exited: %v", grant, w.shim.Exited())
		}
	})
}

func TestWarmGuestsYieldTheirVFsAndMemoryAndNoMore(t *testing.T) {
	r := warmRig(t, 4, 4, 4)
	guests := []warmGuest{r.warmUp(), r.warmUp(), r.warmUp(), r.warmUp()}
	left := func() int {
		return len(slices.DeleteFunc(slices.Clone(guests), func(w warmGuest) bool { return w.shim.Exited() }))
	}
	r.lease("a", func(in *nodeapi.LeaseRequest) { in.Cold = true })
	if left() != 3 {
		t.Errorf("%d guests are left after a pod that can have none", left())
	}
	_, err := r.tryAdmit("a", gib+2*mib)
	r.refused(err, nodeapi.CodeExhausted, "not enough huge pages")
	_, err = r.tryAdmit("a", gib-128*mib)
	if r.must(err); left() != 1 {
		t.Errorf("%d guests are left beside a pod that has room for one", left())
	}
}

func TestKubeletIsOfferedWarmVFsAndItsChoiceIsWarm(t *testing.T) {
	r := warmRig(t, 3, 2, 2)
	r.warmUp()
	w := r.warmUp()
	for _, offer := range r.Offers() {
		if !offer.Usable || !offer.Free || offer.Warm != (r.vf(offer.Address).State == nodeapi.Warm) {
			t.Errorf("kubelet is offered %+v", offer)
		}
	}
	r.lease("a", anyMAC, func(in *nodeapi.LeaseRequest) { in.Selector.Address = w.vf() })
	grant, err := r.admitTo(w, nodeapi.AdmitRequest{SandboxID: "a"})
	if r.must(err); !grant.Warm {
		t.Error("the pod starts cold")
	}
}

func TestAWarmGuestThatDiesOrLosesItsLinkFreesItsVF(t *testing.T) {
	r := warmRig(t, 2, 2, 2)
	dead, other := r.warmUp(), r.warmUp()
	r.must(dead.shim.Kill())
	r.await(dead.vf(), nodeapi.Free)
	r.expect(other.vf(), nodeapi.Warm)
	r.machine.Unplug(1, true)
	r.expectEnded(other)
}

func TestThePoolOutlastsTheDaemonButNotItsConfiguration(t *testing.T) {
	r := warmRig(t, 3, 2, 2)
	ready := r.warmUp()
	booting, err := r.reserve()
	r.must(err)
	r.restart(func(*Options) {})
	r.await(booting.vf(), nodeapi.Free)
	r.expect(ready.vf(), nodeapi.Warm)
	r.restart(func(opts *Options) { opts.Config.Warm.Keep = time.Hour })
	r.await(ready.vf(), nodeapi.Free)
	r.expectEnded(ready)
}

func TestADaemonThatDiedInAClaimKeepsThePodsGuest(t *testing.T) {
	r := warmRig(t, 1, 1, 1)
	w := r.warmUp()
	before, err := r.opts.Store.Guests.All()
	r.must(err)
	r.lease("a", anyMAC)
	_, err = r.admitTo(w, nodeapi.AdmitRequest{SandboxID: "a"})
	r.must(err)
	r.restart(func(opts *Options) { r.must(opts.Store.Guests.Put(w.ID, before[w.ID])) })
	if node := r.Describe(); node.Memory.FreeBytes != gib-256*mib || node.VFs[0].State != nodeapi.InUse {
		t.Errorf("the node is %+v", node)
	}
}

func TestDrainingSparesAClaimedGuest(t *testing.T) {
	r := warmRig(t, 2, 2, 2)
	guests := []warmGuest{r.warmUp(), r.warmUp()}
	claimed := r.lease("a", anyMAC)
	r.must(r.DrainWarm(t.Context(), rpc.Empty{}))
	for _, w := range guests {
		if spared := w.vf() == claimed; w.shim.Exited() == spared || !spared && r.vf(w.vf()).State != nodeapi.Free {
			t.Errorf("VF %s is %+v", w.vf(), r.vf(w.vf()))
		}
	}
}

func TestAGuestThatIsClaimedAndGetsNoPodEnds(t *testing.T) {
	r := warmRig(t, 1, 1, 1)
	r.restart(func(opts *Options) { opts.Config.Timeouts.Start = time.Millisecond })
	w := r.warmUp()
	r.lease("a", anyMAC)
	r.expectEnded(w)
	r.until("its memory is free", func() bool { return r.Describe().Memory.FreeBytes == gib })
	r.expect(w.vf(), nodeapi.Leased)
}

func TestWarmGuestsSpreadOverNUMANodesAndDrawNoPodToAFullOne(t *testing.T) {
	r := newRig(t, 4, 4)
	r.lease("small")
	_, err := r.tryAdmit("small", 64*mib)
	r.must(err)
	r.restart(func(opts *Options) { opts.Config.Warm.MinGuests, opts.Config.Warm.MaxGuests = 2, 2 })
	first, second := r.warmUp(), r.warmUp()
	if first.NUMANode == second.NUMANode {
		t.Fatalf("both guests are on node %d", first.NUMANode)
	}
	on := func(vf string) option { return func(in *nodeapi.LeaseRequest) { in.Selector.Address = vf } }
	r.lease("claims", on(second.vf()))
	beside := slices.IndexFunc(r.Describe().VFs, func(vf nodeapi.VF) bool { return vf.State == nodeapi.Free && vf.NUMANode == first.NUMANode })
	r.lease("large", on(r.Describe().VFs[beside].Address))
	_, err = r.tryAdmit("large", 800*mib)
	r.must(err)
	if vf := r.vf(r.lease("next", anyMAC)); vf.NUMANode == first.NUMANode {
		t.Errorf("the next pod got %+v", vf)
	}
}

func TestAPodDoesNotFallBackFromAVFThatAWarmGuestIsGivingUp(t *testing.T) {
	r, _ := newTapRig(t, config.IPVTap, 0)
	r.restart(func(opts *Options) { opts.Config.Warm.MinGuests, opts.Config.Warm.MaxGuests = 1, 1 })
	booting, err := r.reserve()
	if r.must(err); r.tap("a", orTap).Address != booting.vf() {
		t.Errorf("the node is %+v", r.Describe())
	}
}

func TestAPodThatLeavesBeforeItsShimIsMissedStillEndsItsWarmCgroup(t *testing.T) {
	r, ended := warmRig(t, 1, 1, 1), make(chan string, 4)
	r.restart(func(opts *Options) {
		opts.EndGuest = func(_ context.Context, parent, id string) error {
			ended <- parent + "/" + id
			return nil
		}
	})
	w := r.warmUp()
	r.lease("a", anyMAC)
	_, err := r.admitTo(w, nodeapi.AdmitRequest{SandboxID: "a"})
	r.must(err)
	w.killVMM()
	r.leave("a")
	if r.Close(); len(ended) != 1 || <-ended != nodeapi.WarmParent+"/"+w.ID {
		t.Error("its cgroup stays")
	}
}
