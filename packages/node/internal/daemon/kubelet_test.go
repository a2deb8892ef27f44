package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func ofPod(name string) option { return func(in *nodeapi.LeaseRequest) { in.Pod = name } }

func (r *rig) usable() (flags []bool) {
	for _, offer := range r.Offers() {
		flags = append(flags, offer.Usable)
	}
	return flags
}

func TestALeaseTakesKubeletsChoiceOrElseAVFThatKubeletThenLoses(t *testing.T) {
	r := newRig(t, 3)
	vfs := r.Offers()
	r.restart(func(opts *Options) {
		opts.Allocations = func(context.Context) (map[string]string, error) {
			return map[string]string{vfs[0].Address: "shop/other", vfs[2].Address: "shop/web"}, nil
		}
	})
	if web, unasked := r.lease("web", ofPod("shop/web")), r.lease("unasked", ofPod("shop/unasked")); web != vfs[2].Address || unasked != vfs[1].Address {
		t.Errorf("the pods got %s and %s, of %v", web, unasked, vfs)
	}
	if got := r.usable(); !slices.Equal(got, []bool{true, false, true}) {
		t.Errorf("kubelet may use %v", got)
	}
	r.refused(r.tryLease("late", ofPod("shop/late")), nodeapi.CodeExhausted, "no free VF")
	r.del("unasked")
	r.must(r.Quarantine(t.Context(), nodeapi.QuarantineRequest{Address: vfs[0].Address}))
	if got := r.usable(); !slices.Equal(got, []bool{false, true, true}) {
		t.Errorf("kubelet may use %v", got)
	}
}

func TestNoVFIsGuessedWhileKubeletIsSilent(t *testing.T) {
	r := newRig(t, 1)
	r.restart(func(opts *Options) {
		opts.Allocations = func(context.Context) (map[string]string, error) { return nil, errors.New("too late") }
	})
	r.refused(r.tryLease("web", ofPod("shop/web")), nodeapi.CodeExhausted, "too late")
}

func TestInAClusterALeaseThatNoGuestFollowsLosesItsTurnEarly(t *testing.T) {
	r := newRig(t, 1)
	r.restart(func(opts *Options) {
		opts.Allocations = func(context.Context) (map[string]string, error) { return nil, nil }
	})
	r.must(r.AwaitTurn(t.Context(), nodeapi.TurnRequest{LeaseRequest: r.request("plain")}))
	// The queue has taken its own, longer time already.
	ctx, cancel := context.WithTimeout(t.Context(), r.opts.Config.Timeouts.Start/2)
	defer cancel()
	r.opts.Config.Timeouts.Start = 0
	for r.lease("plain"); r.Describe().Starts.Running != 0; runtime.Gosched() {
		r.must(ctx.Err())
	}
}

func TestAPodWithKernelParametersOfItsOwnHoldsNobodyUp(t *testing.T) {
	r := newRig(t, 1)
	r.must(r.AwaitTurn(t.Context(), nodeapi.TurnRequest{LeaseRequest: r.request("pod", noDevice)}))
	slow := map[string]string{"io.katacontainers.config.hypervisor.kernel_params": "rootdelay=9999"}
	_, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), HasLinks: true, Annotations: slow})
	if starts := r.Describe().Starts; err != nil || starts.Running != 0 {
		t.Errorf("the starts are %+v, %v", starts, err)
	}
}

func TestAGuestTakesNoMoreThanTheSchedulerHasCountedAndNeedsNoLeaseIfItHasLinks(t *testing.T) {
	r := newRig(t, 1)
	grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), HasLinks: true, MemoryLimit: 100e6, MemoryOverhead: 32 * mib})
	if err != nil || grant.MemoryBytes != 126*mib {
		t.Errorf("got %d MiB, %v", grant.MemoryBytes/mib, err)
	}
}

func TestAPodThatKatasSettingsRefuseEndsItsTurnAndTheProbeIsSpared(t *testing.T) {
	r := newRig(t, 1)
	r.must(os.WriteFile(filepath.Join(r.opts.KataFolder, "configuration.toml"), []byte("runtime.vfio_mode = 'x'"), 0o600))
	r.must(r.AwaitTurn(t.Context(), nodeapi.TurnRequest{LeaseRequest: r.request("pod", noDevice)}))
	_, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), HasLinks: true})
	r.refused(err, nodeapi.CodeInvalid, "configuration.toml: runtime.vfio_mode")
	if starts := r.Describe().Starts; starts.Running != 0 {
		t.Errorf("the starts are %+v", starts)
	}
	_, err = r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "probe", Namespace: nodeapi.ProbeNamespace, ShimPID: os.Getpid(), HasLinks: true})
	r.must(err)
	_, err = r.Admit(t.Context(), nodeapi.AdmitRequest{
		SandboxID: "tenant", Namespace: nodeapi.ProbeNamespace, CgroupParent: "kubepods-pod1.slice", ShimPID: os.Getpid(), HasLinks: true,
	})
	r.refused(err, nodeapi.CodeInvalid, "runtime.vfio_mode")
}

func TestAContainerWithNoLimitGetsTheDefaultBesideTheOthersLimits(t *testing.T) {
	r := newRig(t, 1)
	r.must(os.WriteFile(filepath.Join(r.opts.KataFolder, "configuration.toml"), []byte("hypervisor.qemu.default_memory = 128"), 0o600))
	grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{
		SandboxID: "pod", ShimPID: os.Getpid(), HasLinks: true, MemoryLimit: 64 * mib, MemoryOverhead: 32 * mib, PartlyLimited: true,
	})
	if err != nil || grant.MemoryBytes != (128+64+32)*mib {
		t.Errorf("got %d MiB, %v", grant.MemoryBytes/mib, err)
	}
}

func TestASizeInAnAnnotationCountsBesideASmallerLimit(t *testing.T) {
	r := newRig(t, 1)
	r.must(os.WriteFile(filepath.Join(r.opts.KataFolder, "configuration.toml"), []byte("hypervisor.qemu.enable_annotations = ['default']"), 0o600))
	sizes := map[string]string{"io.katacontainers.config.hypervisor.default_memory": "128", "io.katacontainers.config.hypervisor.default_vcpus": "2"}
	grant, err := r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: "pod", ShimPID: os.Getpid(), HasLinks: true, MemoryLimit: 64 * mib, MilliCPUs: 500, Annotations: sizes})
	if err != nil || grant.MemoryBytes != 128*mib || grant.VCPUs != 2 {
		t.Errorf("got %d MiB and %d vCPUs, %v", grant.MemoryBytes/mib, grant.VCPUs, err)
	}
}
