package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/burst"
)

const logFolder = "/run/labtool"

func startPods(ctx context.Context, runtime cri.RuntimeServiceClient, request burst.Request) ([]burst.Sample, error) {
	if err := os.MkdirAll(logFolder, 0o700); err != nil {
		return nil, err
	}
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
	samples := make([]burst.Sample, request.Pods)
	var pods sync.WaitGroup
	began := time.Now()
	for i := range samples {
		sample := &samples[i]
		sample.Name = fmt.Sprintf("pod-%d", len(existing.Items)+i+1)
		pods.Go(func() {
			if err := startPod(ctx, runtime, logs, request, began, sample); err != nil {
				sample.Error = err.Error()
			}
		})
	}
	pods.Wait()
	for i := range samples {
		status, _ := runtime.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: samples[i].SandboxID})
		samples[i].IP = status.GetStatus().GetNetwork().GetIp()
	}
	return samples, nil
}

// startPod makes the calls that kubelet makes, with the settings that kubelet gives.
func startPod(ctx context.Context, runtime cri.RuntimeServiceClient, logs *logs, request burst.Request, began time.Time, sample *burst.Sample) error {
	uid := rand.Text()
	namespaces := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	resources := &cri.LinuxContainerResources{MemoryLimitInBytes: int64(request.MemoryMiB) << 20}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: sample.Name, Namespace: "lab", Uid: uid},
		Hostname: sample.Name, LogDirectory: logFolder,
		Linux: &cri.LinuxPodSandboxConfig{Resources: resources, SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	sandbox, err := runtime.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: config, RuntimeHandler: "fastiov"})
	if err != nil {
		return err
	}
	sample.SandboxID, sample.SandboxSeconds = sandbox.PodSandboxId, time.Since(began).Seconds()

	container, err := runtime.CreateContainer(ctx, &cri.CreateContainerRequest{
		PodSandboxId: sample.SandboxID, SandboxConfig: config,
		Config: &cri.ContainerConfig{
			Metadata: &cri.ContainerMetadata{Name: "workload"}, Image: &cri.ImageSpec{Image: "localhost/busybox:latest"},
			Command: []string{"sh", "-c", request.Script + "\n[ $? = 0 ] || echo 'the script failed' >&2; exec sleep inf"}, LogPath: uid,
			Linux: &cri.LinuxContainerConfig{Resources: resources, SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
		},
	})
	if err != nil {
		return err
	}
	sample.ContainerID = container.ContainerId
	if _, err := runtime.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: sample.ContainerID}); err != nil {
		return err
	}
	entry, err := logs.firstLine(ctx, filepath.Join(logFolder, uid))
	if err != nil {
		return err
	}
	// containerd writes the time, the stream, a flag and the text.
	fields := strings.SplitN(entry, " ", 4)
	if len(fields) != 4 || fields[1] != "stdout" {
		return errors.New("the workload said: " + entry)
	}
	written, err := time.Parse(time.RFC3339Nano, fields[0])
	sample.Line, sample.ReadySeconds = fields[3], written.Sub(began).Seconds()
	return err
}

func removePods(ctx context.Context, runtime cri.RuntimeServiceClient) error {
	pods, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	var removals errgroup.Group
	for _, pod := range pods.Items {
		removals.Go(func() error {
			if _, err := runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
				return err
			}
			_, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.Id})
			return err
		})
	}
	return errors.Join(removals.Wait(), os.RemoveAll(logFolder))
}

// logs wakes whoever waits for a log file, so that the burst is not slowed by polling.
type logs struct {
	watcher *fsnotify.Watcher
	waiters sync.Map
}

func watchLogs() (*logs, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	l := &logs{watcher: watcher}
	go func() {
		for event := range watcher.Events {
			select {
			case l.changed(event.Name) <- struct{}{}:
			default:
			}
		}
	}()
	return l, watcher.Add(logFolder)
}

func (l *logs) changed(path string) chan struct{} {
	waiter, _ := l.waiters.LoadOrStore(path, make(chan struct{}, 1))
	return waiter.(chan struct{})
}

func (l *logs) firstLine(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for {
		text, _ := os.ReadFile(path)
		if line, _, whole := strings.Cut(string(text), "\n"); whole {
			return line, nil
		}
		select {
		case <-l.changed(path):
		case <-ctx.Done():
			return "", errors.New("the workload printed nothing")
		}
	}
}
