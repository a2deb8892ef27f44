package daemon

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
)

func noDevice(in *nodeapi.LeaseRequest) { in.NoDevice = true }

func TestAGuestIsSizedFromItsPodsLimits(t *testing.T) {
	r := newRig(t, 1)
	r.restart(func(opts *Options) { opts.Config.Guest.MemoryAllowance = 16 * mib })
	r.lease("pod", noDevice)
	for _, c := range []struct {
		limit, milliCPUs, memory int64
		vcpus                    int
	}{{0, 0, 256 * mib, 1}, {mib, 100, 64 * mib, 1}, {100*mib + 1, 1001, 118 * mib, 2}, {512 * mib, 64000, 528 * mib, 4}} {
		grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), MemoryLimit: c.limit, MilliCPUs: c.milliCPUs})
		if err != nil || grant.MemoryBytes != c.memory || grant.VCPUs != c.vcpus || len(grant.Devices) != 0 {
			t.Errorf("%+v: got %+v, %v", c, grant, err)
		}
		r.leave("pod")
	}
}

func TestAGuestGetsNoMoreVCPUsThanItsKernelCanUse(t *testing.T) {
	r := newRig(t, 1)
	r.restart(func(opts *Options) { opts.CPUs = 112 })
	r.lease("pod")
	if grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), MilliCPUs: 96000}); err != nil || grant.VCPUs != 64 {
		t.Errorf("got %d vCPUs and %v", grant.VCPUs, err)
	}
}

func TestAGuestIsAdmittedOnlyIfAllOfItsMemoryCanBeHad(t *testing.T) {
	r := newRig(t, 2)
	_, err := r.tryAdmit("stranger", 0)
	r.refused(err, nodeapi.CodeNotFound, `has no network of CNI type "fastiov"`)
	r.lease("a")
	r.lease("b")
	for range 2 {
		_, err = r.tryAdmit("a", 768*mib)
		r.must(err)
	}
	_, err = r.tryAdmit("b", 512*mib)
	r.refused(err, nodeapi.CodeExhausted, "not enough huge pages: the guest needs 512 MiB, and NUMA node 0, where its VF is, has 256 MiB free of 1 GiB")
	_, err = r.tryAdmit("b", 1<<63-1)
	r.refused(err, nodeapi.CodeExhausted, "not enough huge pages")

	r.leave("a")
	r.machine.Set(devicetest.HugePagesFile(0, "free"), "50")
	_, err = r.tryAdmit("b", 512*mib)
	r.refused(err, nodeapi.CodeExhausted, "has 100 MiB free")
}

func TestVFsAndMemoryComeFromOneNUMANodeAndThatTheEmptiest(t *testing.T) {
	r := newRig(t, 7, 4)
	r.lease("a")
	r.lease("b")
	r.lease("b", func(in *nodeapi.LeaseRequest) { in.IfName = "net1" })
	a, err := r.tryAdmit("a", 768*mib)
	r.must(err)
	b, err := r.tryAdmit("b", 64*mib)
	r.must(err)
	if a.NUMANode != 0 || b.NUMANode != 1 || len(b.Devices) != 2 || b.Devices[1].Interface.Name != "net1" {
		t.Fatalf("a got %+v, and b %+v", a, b)
	}
	for _, address := range []string{b.Devices[0].Address, b.Devices[1].Address, r.lease("c")} {
		if vf := r.vf(address); vf.NUMANode != 1 {
			t.Errorf("%+v is not on node 1", vf)
		}
	}
}

func TestAMachineWithoutNUMAIsNodeZero(t *testing.T) {
	r := newRig(t, 1)
	r.mu.Lock()
	r.inventory.Pools[0].VFs[0].NUMANode = -1
	r.mu.Unlock()
	vf := r.lease("pod")
	if grant, err := r.tryAdmit("pod", 0); err != nil || grant.NUMANode != 0 || r.vf(vf).NUMANode != 0 {
		t.Errorf("got %+v, %v and %+v", grant, err, r.vf(vf))
	}
}

func TestMemoryReturnsWhenTheShimAndTheVMMHaveBothDied(t *testing.T) {
	r := newRig(t, 1)
	p := r.start("pod")
	p.killShim()
	r.leave("pod")
	if free := r.Describe().Memory.FreeBytes; free != 768*mib {
		t.Fatalf("%d MiB are free while the VMM lives", free/mib)
	}
	p.killVMM()
	r.until("the memory returns", func() bool { return r.Describe().Memory.FreeBytes == gib })
	if _, err := os.Stat(filepath.Join(r.opts.Timelines, "pod")); err != nil {
		t.Errorf("the timeline went before the DEL: %v", err)
	}
	r.del("pod")

	p = r.start("crashed")
	p.killVMM()
	p.killShim()
	r.del("crashed")
	r.until("nothing is left", func() bool { return r.Describe().Sandboxes == nil && r.files() == nil })
}

func TestTheGuestOfAShimThatDiesIsEndedAndNoOther(t *testing.T) {
	r := newRig(t, 2)
	pods := map[string]pod{"orphan": r.start("orphan"), "other": r.start("other")}
	r.restart(func(opts *Options) {
		opts.EndGuest = func(_ context.Context, _, sandbox string) error {
			pods[sandbox].killVMM()
			return nil
		}
	})
	pods["orphan"].killShim()
	r.until("only the other pod is left", func() bool {
		left := r.Describe().Pods
		return len(left) == 1 && left[0].SandboxID == "other"
	})
}

func TestTheGuestOfAShimThatDiedUnseenIsEndedBeforeItsMemoryIsReturned(t *testing.T) {
	r := newRig(t, 1)
	r.lease("orphan")
	shim, killShim := r.spawn()
	_, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "orphan", ShimPID: shim})
	r.must(err)
	ended := make(chan struct{})
	r.restart(func(opts *Options) {
		killShim()
		opts.EndGuest = func(ctx context.Context, _, _ string) error {
			select {
			case <-ended:
			case <-ctx.Done():
			}
			return nil
		}
	})
	if len(r.Describe().Pods) != 1 {
		t.Error("the guest is forgotten while it may still run")
	}
	close(ended)
	r.until("nothing is left", func() bool { return len(r.Describe().Pods) == 0 })
}

func TestACallUnderWayIsAnsweredBeforeTheDaemonStops(t *testing.T) {
	r := newRig(t, 1)
	listener, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	r.must(err)
	dial := func(context.Context) (io.ReadWriteCloser, error) { return net.Dial("unix", listener.Addr().String()) }
	stalled, resume := r.stall()
	ctx, stop := context.WithCancel(t.Context())
	atExit := make(chan bool)
	go func() {
		r.Serve(ctx, listener)
		_, err := r.Inspect(t.Context(), eth0("pod"))
		atExit <- err == nil
	}()
	go func() {
		<-stalled
		stop()
		// The listener's closing ends this wait.
		_, _ = listener.Accept()
		resume()
	}()
	leased, err := nodeapi.Lease.Call(t.Context(), dial, r.request("pod"))
	if finished := <-atExit; err != nil || leased.Address != firstVF || !finished {
		t.Errorf("got %+v, %v; finished before the exit: %t", leased, err, finished)
	}
}
