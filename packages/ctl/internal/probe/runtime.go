package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	namespace = "fastiov-probe"
	// The handlers are in packages/containerd/containerd.toml.
	vfHandler, offlineHandler = "fastiov-probe", "fastiov-probe-offline"
)

// runtime is containerd, as kubelet uses it.
type runtime struct {
	conn   *grpc.ClientConn
	pods   cri.RuntimeServiceClient
	images cri.ImageServiceClient
}

func connect() (*runtime, error) {
	conn, err := grpc.NewClient("unix:///run/containerd/containerd.sock",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(plainErrors))
	if err != nil {
		return nil, err
	}
	return &runtime{conn, cri.NewRuntimeServiceClient(conn), cri.NewImageServiceClient(conn)}, nil
}

var sandboxPreamble = regexp.MustCompile(`failed to start sandbox "?[0-9a-f]{64}"?: `)

// plainErrors leaves gRPC's codes and the sandbox's id out of the reasons that an operator reads.
func plainErrors(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if err := call(ctx, method, in, out, conn, options...); err != nil {
		return errors.New(sandboxPreamble.ReplaceAllString(status.Convert(err).Message(), ""))
	}
	return nil
}

func (r *runtime) close() { _ = r.conn.Close() }

// runPod returns once the pod's container has run to its end. A memoryLimit of 0 is none.
func (r *runtime) runPod(ctx context.Context, withVF bool, memoryLimit int64) (sandboxID string, _ error) {
	if err := r.importImage(ctx); err != nil {
		return "", fmt.Errorf("importing its image: %w", err)
	}
	handler := offlineHandler
	if withVF {
		handler = vfHandler
	}
	config := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "probe", Namespace: namespace, Uid: rand.Text()}, Hostname: "probe",
		Linux: &cri.LinuxPodSandboxConfig{
			Resources:       &cri.LinuxContainerResources{MemoryLimitInBytes: memoryLimit},
			SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: ownProcesses()},
		},
	}
	sandbox, err := r.pods.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: config, RuntimeHandler: handler})
	if err != nil {
		return "", err
	}
	return sandbox.PodSandboxId, r.runContainer(ctx, sandbox.PodSandboxId, config)
}

func ownProcesses() *cri.NamespaceOption {
	return &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
}

func (r *runtime) runContainer(ctx context.Context, sandboxID string, pod *cri.PodSandboxConfig) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	container, err := r.pods.CreateContainer(ctx, &cri.CreateContainerRequest{
		PodSandboxId: sandboxID, SandboxConfig: pod,
		Config: &cri.ContainerConfig{
			Metadata: &cri.ContainerMetadata{Name: "probe"}, Image: &cri.ImageSpec{Image: imageName},
			Command: []string{"/fastiovctl", "--version"},
			Mounts:  []*cri.Mount{{HostPath: program, ContainerPath: "/fastiovctl", Readonly: true}},
			Linux:   &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: ownProcesses()}},
		},
	})
	if err != nil {
		return err
	}
	if _, err := r.pods.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: container.ContainerId}); err != nil {
		return err
	}
	return poll(func() (bool, error) {
		reply, err := r.pods.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container.ContainerId})
		if code := reply.GetStatus().GetExitCode(); code != 0 {
			err = fmt.Errorf("its container ended with status %d", code)
		}
		return reply.GetStatus().GetState() == cri.ContainerState_CONTAINER_EXITED, err
	})
}

// importImage runs ctr, since the CRI can only pull.
func (r *runtime) importImage(ctx context.Context) error {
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

// removeImage has no error: an image of 1 KiB that stays does no harm.
func (r *runtime) removeImage(ctx context.Context) {
	_, _ = r.images.RemoveImage(ctx, &cri.RemoveImageRequest{Image: &cri.ImageSpec{Image: imageName}})
}

func (r *runtime) removePods(ctx context.Context) error {
	list, err := r.pods.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	for _, pod := range list.GetItems() {
		if err == nil && pod.GetMetadata().GetNamespace() == namespace && (pod.RuntimeHandler == vfHandler || pod.RuntimeHandler == offlineHandler) {
			_, err = r.pods.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.Id})
		}
	}
	return err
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
