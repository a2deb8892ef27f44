// Package testpod runs this program in pods, through containerd as kubelet would, with no image from outside.
package testpod

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/internal/nodeapi"
)

// Namespace is that of all these pods.
const Namespace = nodeapi.ProbeNamespace

// Handler is one of packages/containerd/containerd.toml.
type Handler string

// They differ only in their network.
const (
	AnyVF    Handler = "fastiov-probe"
	Offline  Handler = "fastiov-probe-offline"
	Selftest Handler = "fastiov-selftest"
)

const programPath = "/fastiovctl"

// Runtime is containerd.
type Runtime struct {
	conn   *grpc.ClientConn
	pods   cri.RuntimeServiceClient
	images cri.ImageServiceClient
}

// Connect does not wait for containerd: the first call fails if that is not there.
func Connect() (*Runtime, error) {
	conn, err := grpc.NewClient("unix:///run/containerd/containerd.sock",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(plainErrors))
	if err != nil {
		return nil, err
	}
	return &Runtime{conn, cri.NewRuntimeServiceClient(conn), cri.NewImageServiceClient(conn)}, nil
}

var sandboxPreamble = regexp.MustCompile(`failed to start sandbox "?[0-9a-f]{64}"?: `)

// plainErrors leaves gRPC's codes and the sandbox's id out of the reasons that an operator reads.
func plainErrors(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if err := call(ctx, method, in, out, conn, options...); err != nil {
		return errors.New(sandboxPreamble.ReplaceAllString(status.Convert(err).Message(), ""))
	}
	return nil
}

// Clients are for other pods than this package's.
func (r *Runtime) Clients() (cri.RuntimeServiceClient, cri.ImageServiceClient) {
	return r.pods, r.images
}

// Close ends the connection, and no pod.
func (r *Runtime) Close() { _ = r.conn.Close() }

// Pod has one container.
type Pod struct{ SandboxID, containerID string }

// Start runs this program with these arguments in a new pod. A memoryLimit of 0 is none. After an error, Clear removes what there is of it.
func (r *Runtime) Start(ctx context.Context, handler Handler, memoryLimit int64, arguments ...string) (Pod, error) {
	program, err := os.Executable()
	if err != nil {
		return Pod{}, err
	}
	ownProcesses := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "probe", Namespace: Namespace, Uid: rand.Text()}, Hostname: "probe",
		Linux: &cri.LinuxPodSandboxConfig{
			Resources:       &cri.LinuxContainerResources{MemoryLimitInBytes: memoryLimit},
			SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: ownProcesses},
		},
	}
	sandbox, err := r.pods.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: config, RuntimeHandler: string(handler)})
	if err != nil {
		return Pod{}, err
	}
	container, err := r.pods.CreateContainer(ctx, &cri.CreateContainerRequest{
		PodSandboxId: sandbox.PodSandboxId, SandboxConfig: config,
		Config: &cri.ContainerConfig{
			Metadata: &cri.ContainerMetadata{Name: "probe"}, Image: &cri.ImageSpec{Image: imageName},
			Command: []string{programPath}, Args: arguments,
			Mounts: []*cri.Mount{{HostPath: program, ContainerPath: programPath, Readonly: true}},
			Linux:  &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: ownProcesses}},
		},
	})
	if err == nil {
		_, err = r.pods.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: container.ContainerId})
	}
	return Pod{sandbox.PodSandboxId, container.GetContainerId()}, err
}

// Wait returns once the pod's container has ended.
func (r *Runtime) Wait(ctx context.Context, pod Pod) error {
	return poll(func() (bool, error) {
		reply, err := r.pods.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: pod.containerID})
		if code := reply.GetStatus().GetExitCode(); code != 0 {
			err = fmt.Errorf("its container ended with status %d", code)
		}
		return reply.GetStatus().GetState() == cri.ContainerState_CONTAINER_EXITED, err
	})
}

// Exec runs this program once more in the pod's container, and returns what it printed.
func (r *Runtime) Exec(ctx context.Context, pod Pod, arguments ...string) ([]byte, error) {
	reply, err := r.pods.ExecSync(ctx, &cri.ExecSyncRequest{ContainerId: pod.containerID, Cmd: append([]string{programPath}, arguments...)})
	if reply.GetExitCode() != 0 {
		err = fmt.Errorf("status %d: %.200s", reply.ExitCode, bytes.TrimSpace(reply.Stderr))
	}
	return reply.GetStdout(), err
}

// Remove ends a pod. One that is the zero value, or has gone, is no error.
func (r *Runtime) Remove(ctx context.Context, pod Pod) (err error) {
	if pod.SandboxID != "" {
		_, err = r.pods.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.SandboxID})
	}
	return err
}

// Clear removes the pods of these handlers, even those that a power cut has left, and the image.
func (r *Runtime) Clear(ctx context.Context, handlers ...Handler) error {
	list, err := r.pods.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	for _, pod := range list.GetItems() {
		if err == nil && pod.GetMetadata().GetNamespace() == Namespace && slices.Contains(handlers, Handler(pod.RuntimeHandler)) {
			err = r.Remove(ctx, Pod{SandboxID: pod.Id})
		}
	}
	// An image of 1 KiB that stays does no harm.
	_, _ = r.images.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: imageName}})
	return err
}

// ImportImage comes before Start. It runs ctr, since the CRI can only pull.
func (r *Runtime) ImportImage(ctx context.Context) error {
	image, err := emptyImage()
	if err != nil {
		return err
	}
	ctr := exec.CommandContext(ctx, "ctr", "--namespace", "k8s.io", "images", "import", "--local", "-")
	ctr.Stdin = bytes.NewReader(image)
	if output, err := ctr.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	// The CRI learns of it a moment later.
	return poll(func() (bool, error) {
		reply, err := r.images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: imageName}})
		return reply.GetImage() != nil, err
	})
}

// poll needs no deadline of its own, as each call fails once its context has ended.
func poll(call func() (done bool, _ error)) error {
	for {
		if done, err := call(); done || err != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
