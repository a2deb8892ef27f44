package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/burst"
)

const (
	logFolder = "/run/labtool"
	// namespace sets our pods apart from those that a real node may have got meanwhile.
	namespace = "fastiov-lab"
)

func startPods(ctx context.Context, runtime cri.RuntimeServiceClient, request burst.Request) ([]burst.Sample, error) {
	logs, err := watchLogs()
	if err != nil {
		return nil, err
	}
	defer logs.watcher.Close()
	// This connects, so that the burst need not.
	existing, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, err
	}
	places := make([][]burst.Sample, request.Pods)
	var pods sync.WaitGroup
	began := time.Now()
	for i := range places {
		pods.Go(func() {
			places[i] = fillPlace(ctx, runtime, logs, request, began, fmt.Sprintf("pod-%d", len(existing.Items)+i+1))
		})
	}
	pods.Wait()
	samples := slices.Concat(places...)
	for i := range samples {
		status, _ := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: samples[i].SandboxID})
		samples[i].IP = status.GetStatus().GetNetwork().GetIp()
	}
	return samples, nil
}

// fillPlace starts one pod of the burst, and then its replacements. A failure is the last sample.
func fillPlace(ctx context.Context, runtime cri.RuntimeServiceClient, logs *logs, request burst.Request, began time.Time, name string) (samples []burst.Sample) {
	for generation := 0; ; generation++ {
		sample, last := burst.Sample{Name: name}, generation == request.Replacements
		err := startPod(ctx, runtime, logs, request, began, &sample)
		if err == nil && !last {
			err = removePod(ctx, runtime, sample.SandboxID)
		}
		if err != nil {
			sample.Error, last = err.Error(), true
		}
		if generation > 0 || last {
			samples = append(samples, sample)
		}
		if last {
			return samples
		}
		began = time.Now()
	}
}

// startPod returns once the workload has printed its lines.
func startPod(ctx context.Context, runtime cri.RuntimeServiceClient, logs *logs, request burst.Request, began time.Time, sample *burst.Sample) error {
	log, err := launchPod(ctx, runtime, request, began, sample)
	if err != nil {
		return err
	}
	alive := func() error { return checkAlive(ctx, runtime, sample) }
	if sample.Line, sample.ReadySeconds, err = logs.await(ctx, log, 0, began, alive); err == nil && request.SecondLine {
		sample.Line, sample.DoneSeconds, err = logs.await(ctx, log, 1, began, alive)
	}
	return err
}

// launchPod makes the calls that kubelet makes, with the settings that kubelet gives. It returns the path of the workload's log.
func launchPod(ctx context.Context, runtime cri.RuntimeServiceClient, request burst.Request, began time.Time, sample *burst.Sample) (string, error) {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return "", err
	}
	sample.BeganAt = now.Nano() - time.Since(began).Nanoseconds()
	uid := rand.Text()
	namespaces := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	resources := &cri.LinuxContainerResources{MemoryLimitInBytes: int64(request.MemoryMiB) << 20}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: sample.Name, Namespace: namespace, Uid: uid},
		Hostname: sample.Name, LogDirectory: logFolder,
		Linux: &cri.LinuxPodSandboxConfig{Resources: resources, SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	if config.Linux.SecurityContext.Privileged = request.Tools; request.CPUs > 0 {
		const period = 100_000
		config.Linux.Resources = &cri.LinuxContainerResources{MemoryLimitInBytes: resources.MemoryLimitInBytes, CpuPeriod: period, CpuQuota: int64(request.CPUs) * period}
	}
	isPlain := request.Handler == "runc"
	if isPlain {
		config.Linux.CgroupParent = "system.slice"
	}
	if request.Direct {
		config.Annotations = map[string]string{"io.katacontainers.config.runtime.vfio_mode": "vfio"}
	}
	sandbox, err := runtime.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: config, RuntimeHandler: cmp.Or(request.Handler, "fastiov")})
	if err != nil {
		return "", err
	}
	sample.SandboxID, sample.SandboxSeconds = sandbox.PodSandboxId, time.Since(began).Seconds()

	workload := &cri.ContainerConfig{
		Metadata: &cri.ContainerMetadata{Name: "workload"}, Image: &cri.ImageSpec{Image: cmp.Or(request.Image, "localhost/busybox:latest")},
		Command: []string{"sh", "-c", request.Script + "\n[ $? = 0 ] || echo 'the script failed' >&2; exec sleep inf"}, LogPath: uid,
		Linux: &cri.LinuxContainerConfig{Resources: resources, SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
	}
	if workload.Linux.SecurityContext.Privileged = request.Tools; request.Tools {
		workload.Mounts = []*cri.Mount{{HostPath: burst.Tools, ContainerPath: burst.Tools, Readonly: true}}
	}
	if request.Direct {
		if err := giveDevice(workload, sample.SandboxID, isPlain); err != nil {
			return "", err
		}
	}
	container, err := runtime.CreateContainer(ctx, &cri.CreateContainerRequest{PodSandboxId: sample.SandboxID, SandboxConfig: config, Config: workload})
	if err != nil {
		return "", err
	}
	sample.ContainerID = container.ContainerId
	_, err = runtime.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: sample.ContainerID})
	return filepath.Join(logFolder, uid), err
}

// checkAlive says how a workload ended, if it has.
func checkAlive(ctx context.Context, runtime cri.RuntimeServiceClient, sample *burst.Sample) error {
	container, err := runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: sample.ContainerID})
	if err != nil || container.Status.State == cri.ContainerState_CONTAINER_RUNNING {
		return err
	}
	sandbox, _ := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: sample.SandboxID, Verbose: true})
	return fmt.Errorf("the workload ended with status %d (%s), and its guest is %s", container.Status.ExitCode, container.Status.Reason, guestStatus(sandbox))
}

func removePod(ctx context.Context, runtime cri.RuntimeServiceClient, id string) error {
	if _, err := runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id}); err != nil {
		return err
	}
	_, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: id})
	return err
}

func removePods(ctx context.Context, runtime cri.RuntimeServiceClient, chosen func(name string) bool) error {
	pods, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	var removals errgroup.Group
	for _, pod := range pods.Items {
		if pod.GetMetadata().GetNamespace() == namespace && chosen(pod.Metadata.Name) {
			removals.Go(func() error { return removePod(ctx, runtime, pod.Id) })
		}
	}
	return removals.Wait()
}
