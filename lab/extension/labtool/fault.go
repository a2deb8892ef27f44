package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/burst"
)

var pingingPod = burst.Request{MemoryMiB: 64, Script: "ping -c 1 -W 120 198.18.0.1 >/dev/null && echo ready"}
var serialPod = burst.Request{MemoryMiB: 64, Image: burst.DPDKImage, Direct: true, Script: "uart $PCIDEVICE_LAB struck"}

// breakStart starts a pod, and kills a victim or cancels the call as a stage ends. It fails unless
// a pod that has died is reported so, one that has started works, and either can be removed. It returns what became of the pod.
func breakStart(ctx context.Context, runtime cri.RuntimeServiceClient, stage, victim string, direct bool) (string, error) {
	if _, _, known := cgroupOf(victim, ""); !known && victim != "caller" {
		return "", fmt.Errorf("there is no victim named %q; accepted: caller, qemu, virtiofsd, shim, daemon, containerd", victim)
	}
	logs, err := watchLogs()
	if err != nil {
		return "", err
	}
	defer logs.watcher.Close()
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	var timeline string
	struck, err := afterStage(stage, func(sandboxID string) error {
		if timeline = filepath.Join(timelines, sandboxID); victim == "caller" {
			cancel()
			return nil
		}
		return kill(victim, sandboxID)
	})
	if err != nil {
		return "", err
	}
	sample := burst.Sample{Name: "struck"}
	request := pingingPod
	if direct {
		request = serialPod
	}
	log, failure := launchPod(call, runtime, request, time.Now(), &sample)
	select {
	case err = <-struck:
	case <-time.After(time.Minute):
		err = errors.Join(fmt.Errorf("the start had no stage %s", stage), failure)
	}
	if err != nil {
		return "", err
	}

	outcome := fmt.Sprint("failed: ", failure)
	switch victim {
	case "qemu", "virtiofsd", "shim":
		outcome, err = checkReportedDead(ctx, runtime, sample.SandboxID, failure, victim)
	default:
		if failure == nil {
			outcome, _, err = logs.await(ctx, log, 0, time.Now(), func() error {
				return persist(ctx, func() error { return checkAlive(ctx, runtime, &sample) })
			})
		}
	}
	if err != nil {
		return "", err
	}
	// containerd lists a pod only at the end of its start, which may outlast a call that was cancelled.
	return outcome, persist(ctx, func() error {
		if _, err := os.Stat(timeline); err == nil {
			return cmp.Or(removeNamed(ctx, runtime, sample.Name), errors.New("the node still holds the pod, which failed with: "+outcome))
		}
		return removeNamed(ctx, runtime, sample.Name)
	})
}

// checkReportedDead wants the victim named, in the start's error or in the pod's status. A shim can't name itself.
func checkReportedDead(ctx context.Context, runtime cri.RuntimeServiceClient, sandboxID string, failure error, victim string) (report string, err error) {
	if sandboxID == "" {
		if report = failure.Error(); victim != "shim" && !strings.Contains(report, "stage ") {
			return "", errors.New("the error names no stage: " + report)
		}
	} else if err := persist(ctx, func() error {
		sandbox, err := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: sandboxID, Verbose: true})
		if err == nil && sandbox.Status.State == cri.PodSandboxState_SANDBOX_READY {
			return errors.New("the pod still counts as ready")
		}
		report = guestStatus(sandbox)
		return err
	}); err != nil {
		return "", err
	}
	if victim != "shim" && !strings.Contains(report, victim+" ended with signal: killed") {
		return "", errors.New("the report names another cause: " + report)
	}
	return "dead: " + report, nil
}

// guestStatus is what the shim says of its guest.
func guestStatus(sandbox *cri.PodSandboxStatusResponse) string {
	var guest struct{ ProcessStatus string }
	_ = json.Unmarshal([]byte(sandbox.GetInfo()["info"]), &guest)
	return guest.ProcessStatus
}

// removeNamed tries again as kubelet would, since containerd may be restarting, or still undoing the start.
func removeNamed(ctx context.Context, runtime cri.RuntimeServiceClient, pod string) error {
	return persist(ctx, func() error {
		return removePods(ctx, runtime, func(name string) bool { return name == pod })
	})
}

// persist repeats an attempt until it succeeds, or returns its last failure.
func persist(ctx context.Context, attempt func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if err := attempt(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
