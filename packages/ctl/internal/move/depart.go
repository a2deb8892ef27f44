package move

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/ctl/internal/layer"
	"fastiov/packages/ctl/internal/podstream"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
)

// departure is a pod on its way out. Until its commit, closing it lets the pod stay.
type departure struct {
	Node
	moving.Departure
	sandboxID, pod string
	manifest       manifest
	// shim keeps one connection, which is the shim's sign that the departure goes on.
	shim  *rpc.Pool
	trees []*layer.Sender
	// logs has nil for a container without one.
	logs []*os.File
	// stopped is when the guest did.
	stopped time.Time
}

func (n Node) begin(ctx context.Context, sandboxID string) (d *departure, err error) {
	d = &departure{Node: n, sandboxID: sandboxID, shim: rpc.NewPool(dialShim(sandboxID))}
	if err := n.checkAlone(); err != nil {
		return d, err
	}
	if d.Departure, err = moving.Begin.Call(ctx, d.shim.Dial, rpc.Empty{}); err != nil {
		return d, err
	}
	if err := d.checkAllStarted(ctx); err != nil {
		return d, err
	}
	var sandbox cri.PodSandboxConfig
	layout, err := os.ReadFile(d.Layout)
	if err = errors.Join(err, proto.Unmarshal(d.Departure.Config, &sandbox)); err != nil {
		return d, err
	}
	d.pod = nameOf(&sandbox)
	d.manifest = manifest{
		Release: n.Release, Sandbox: d.Departure.Config, Guest: d.Guest, Layout: string(layout),
		Machine: vmm.DedicatedMachine, Vendor: n.Processor.Vendor, Instructions: instructionsOf(n.Processor),
	}
	for i, files := range d.Files {
		if err := d.addContainer(ctx, files); err != nil {
			return d, fmt.Errorf("container %.64q: %w", d.Guest.Containers[i].Name, err)
		}
	}
	d.manifest.RootImage, err = digestOf(d.RootImage)
	return d, err
}

// checkAllStarted refuses a container that only containerd knows, which would go with the old sandbox.
func (d *departure) checkAllStarted(ctx context.Context) error {
	created := &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_CREATED}
	reply, err := d.Pods.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{PodSandboxId: d.sandboxID, State: created}})
	if waiting := reply.GetContainers(); len(waiting) > 0 {
		return fmt.Errorf("container %.64q has not started: start it, or remove it", waiting[0].GetMetadata().GetName())
	}
	return err
}

func nameOf(sandbox *cri.PodSandboxConfig) string {
	return sandbox.GetMetadata().GetNamespace() + "/" + sandbox.GetMetadata().GetName()
}

func (d *departure) addContainer(ctx context.Context, files moving.Files) error {
	reply, err := d.Pods.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: files.ID, Verbose: true})
	if err != nil {
		return err
	}
	var info struct{ Config *cri.ContainerConfig }
	if err := json.Unmarshal([]byte(reply.Info["info"]), &info); err != nil || info.Config == nil {
		return errors.Join(errors.New("containerd does not tell its configuration"), err)
	}
	image, err := d.Images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: cmp.Or(reply.Status.ImageId, reply.Status.ImageRef)}})
	if err != nil {
		return err
	}
	if image.Image == nil {
		return errors.New("its image has been removed")
	}
	c := container{Image: image.Image.Id}
	if digests := image.Image.RepoDigests; len(digests) > 0 {
		c.Source = digests[0]
	}
	if c.Config, err = proto.Marshal(info.Config); err != nil {
		return err
	}
	err = d.addTree(files.Root, false)
	for _, path := range slices.Sorted(maps.Keys(files.Volumes)) {
		if source := files.Volumes[path]; isOwnVolume(source, files.ID) {
			c.OwnVolumes, err = append(c.OwnVolumes, path), errors.Join(err, d.addTree(source, true))
		}
	}
	log, unopened := os.Open(reply.Status.LogPath)
	if !errors.Is(unopened, fs.ErrNotExist) {
		err = errors.Join(err, unopened)
	}
	d.manifest.Containers, d.logs = append(d.manifest.Containers, c), append(d.logs, log)
	return err
}

// isOwnVolume is true of the folder that containerd makes for a volume that an image declares.
func isOwnVolume(source, containerID string) bool {
	return strings.HasSuffix(filepath.Dir(source), "/containers/"+containerID+"/volumes")
}

func (d *departure) addTree(folder string, whole bool) error {
	root, err := os.OpenRoot(folder)
	if err == nil {
		d.trees = append(d.trees, &layer.Sender{Root: root, Channel: uint16(len(d.trees)), Whole: whole})
	}
	return err
}

func (d *departure) close() {
	d.shim.Close()
	for _, tree := range d.trees {
		_ = tree.Root.Close()
	}
	for _, log := range d.logs {
		_ = log.Close()
	}
}

// stay returns a failure, with what has become of the pod.
func (d *departure) stay(ctx context.Context, failure error) error {
	d.close()
	if _, err := moving.Stay.Call(context.WithoutCancel(ctx), dialShim(d.sandboxID), false); err != nil {
		return fmt.Errorf("%w\nand the pod is not as it was: %w; `fastiovctl resume` tries again", failure, err)
	}
	return fmt.Errorf("%w\nthe pod goes on here", failure)
}

func (d *departure) sendRoot(out *podstream.Writer, needed bool) error {
	if needed {
		image, err := os.Open(d.RootImage)
		if err != nil {
			return err
		}
		defer image.Close()
		if err := out.Copy(podstream.RootImage, 0, image); err != nil {
			return err
		}
	}
	return cmp.Or(out.Write(podstream.Ready, 0), out.Flush())
}

// sendFiles sends what has changed since it last did.
func (d *departure) sendFiles(out *podstream.Writer) error {
	for _, tree := range d.trees {
		tree.Out = out
		if err := tree.Pass(); err != nil {
			return fmt.Errorf("sending the containers' files: %w", err)
		}
	}
	for i, log := range d.logs {
		if log == nil {
			continue
		}
		if err := out.Copy(podstream.Log, uint16(i), log); err != nil {
			return fmt.Errorf("sending a log: %w", err)
		}
	}
	return nil
}

// sendGuest leaves the guest stopped. The last files go before its devices, as virtio-fs looks for them when it is loaded.
func (d *departure) sendGuest(ctx context.Context, out *podstream.Writer, downtime time.Duration) error {
	if _, err := moving.Detach.Call(ctx, d.shim.Dial, rpc.Empty{}); err != nil {
		return err
	}
	socket, err := listenForGuest(d.sandboxID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	copied := make(chan error, 1)
	go func() {
		conn, err := socket.accept(ctx)
		if err == nil {
			err = out.Copy(podstream.Guest, 0, conn)
		}
		if copied <- err; err != nil {
			cancel(err)
		}
	}()
	positions, err := moving.Send.Call(ctx, d.shim.Dial, moving.SendRequest{Socket: socket.path, Downtime: downtime})
	if d.stopped = time.Now(); err == nil {
		err = d.sendFiles(out)
	}
	if err == nil {
		_, err = moving.Finish.Call(ctx, d.shim.Dial, rpc.Empty{})
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(err)
	}
	if err = cmp.Or(err, <-copied); err != nil {
		return err
	}
	// One may have been created meanwhile. The target loads the guest during this check.
	return cmp.Or(out.WriteJSON(podstream.Stopped, 0, positions), out.Flush(), d.checkAllStarted(ctx))
}

// end removes what is left of a pod that has been committed.
func (d *departure) end(ctx context.Context) error {
	_, err := moving.End.Call(ctx, d.shim.Dial, rpc.Empty{})
	d.close()
	if err == nil {
		_, err = d.Pods.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: d.sandboxID})
	}
	if err != nil {
		return fmt.Errorf("its old sandbox is left, and `crictl rmp -f %.13s` removes that: %w", d.sandboxID, err)
	}
	return nil
}
