package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/ctl/internal/layer"
	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/podstream"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/room"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
)

// arrival is a pod on its way in. Unless it has run, close removes all that there is of it.
type arrival struct {
	Node
	in         *podstream.Reader
	manifest   manifest
	sandbox    cri.PodSandboxConfig
	containers []*cri.ContainerConfig
	ticket     moving.Ticket
	needsRoot  bool

	sandboxID string
	trees     []*layer.Receiver
	// logs has nil for a container without one.
	logs      []*os.File
	positions moving.Positions
	// isCommitted is set once the guest has been asked to run, and hasRun once it does.
	isCommitted, hasRun bool
	// unlock and undoHolds are nil until there is something to give back.
	unlock, undoHolds func()
}

// inspect reads the manifest, and refuses a pod that can't arrive. It changes nothing, but that it may pull an image.
func (a *arrival) inspect(ctx context.Context) error {
	m := &a.manifest
	if err := a.in.Expect(podstream.Manifest, m); err != nil {
		return err
	}
	if err := cmp.Or(a.checkAlone(), a.checkFit(*m), proto.Unmarshal(m.Sandbox, &a.sandbox)); err != nil {
		return err
	}
	for i, c := range m.Containers {
		config := new(cri.ContainerConfig)
		err := proto.Unmarshal(c.Config, config)
		for _, mount := range config.Mounts {
			// containerd would make an empty folder in its place.
			if _, absent := os.Stat(mount.HostPath); absent != nil && mount.HostPath != "" {
				err = errors.Join(err, fmt.Errorf("volumes don't move, and this node lacks %.200q", mount.HostPath))
			}
		}
		if err == nil {
			err = a.findImage(ctx, c)
		}
		if err != nil {
			return fmt.Errorf("container %.64q: %w", m.Guest.Containers[i].Name, err)
		}
		config.Image = &cri.ImageSpec{Image: c.Image, UserSpecifiedImage: cmp.Or(config.Image.GetUserSpecifiedImage(), config.Image.GetImage())}
		a.containers = append(a.containers, config)
	}
	own, err := digestOf(vmm.RootImage)
	a.needsRoot = own != m.RootImage
	return err
}

func (a *arrival) findImage(ctx context.Context, c container) error {
	reply, err := a.Images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: c.Image}})
	if err != nil || reply.Image != nil {
		return err
	}
	if c.Source == "" {
		return fmt.Errorf("this node lacks its image %.80s, which came from no registry: import that first", c.Image)
	}
	if _, err := a.Images.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: c.Source}}); err != nil {
		return fmt.Errorf("this node lacks its image, and can't pull it: %w", err)
	}
	return nil
}

// prepare makes the sandbox and the containers, with a QEMU that has its VF and its memory, and waits for the guest.
func (a *arrival) prepare(ctx context.Context) error {
	if err := os.MkdirAll(string(a.Desk), 0o700); err != nil {
		return err
	}
	var err error
	a.unlock, err = lock.Take(string(a.Desk), errors.New("another pod is arriving on this node: try again"))
	if err != nil {
		return err
	}
	a.Desk.Clear()
	a.ticket.Pod, a.ticket.Guest = nameOf(&a.sandbox), a.manifest.Guest
	if err := a.receiveRoot(); err != nil {
		return err
	}
	if err := a.removeRemains(ctx); err != nil {
		return err
	}
	if a.undoHolds, err = a.hold(a.ticket.Guest, a.ticket.Pod, ""); err != nil {
		return err
	}
	if err := a.Desk.Issue(&a.ticket); err != nil {
		return err
	}
	sandbox, err := a.Pods.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: &a.sandbox, RuntimeHandler: nodeapi.DedicatedHandler})
	if err != nil {
		return err
	}
	a.sandboxID = sandbox.PodSandboxId
	for _, config := range a.containers {
		if err := a.makeContainer(ctx, config); err != nil {
			return fmt.Errorf("container %.64q: %w", config.GetMetadata().GetName(), err)
		}
	}
	return a.openTrees(ctx)
}

// removeRemains removes a sandbox of this very pod that has ended, as one does whose arrival was cut short. It would keep the name.
func (a *arrival) removeRemains(ctx context.Context) error {
	ended, err := a.Pods.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: &cri.PodSandboxFilter{State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_NOTREADY}}})
	for _, sandbox := range ended.GetItems() {
		if err == nil && proto.Equal(sandbox.Metadata, a.sandbox.Metadata) {
			_, err = a.Pods.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox.Id})
		}
	}
	return err
}

// largestRoot bounds what a stream can put in the node's memory.
const largestRoot = 256 << 20

// receiveRoot keeps the guest's own root, if this node's is another: the guest has that mapped.
func (a *arrival) receiveRoot() error {
	var image []byte
	for {
		frame, err := a.in.Next()
		switch {
		case err != nil:
			return err
		case frame.Kind == podstream.Ready && !a.needsRoot:
			return nil
		case frame.Kind == podstream.Ready:
			a.ticket.RootImage, a.ticket.Layout = a.Desk.Path("root"), a.Desk.Path("layout")
			// QEMU opens the image as its own user.
			return errors.Join(os.WriteFile(a.ticket.RootImage, image, 0o444), os.Chmod(a.ticket.RootImage, 0o444), os.WriteFile(a.ticket.Layout, []byte(a.manifest.Layout), 0o400))
		case frame.Kind != podstream.RootImage || len(image) > largestRoot:
			return errors.New("the stream has no guest root of up to 256 MiB where that belongs")
		case a.needsRoot:
			image = append(image, frame.Body...)
		}
	}
}

func (a *arrival) makeContainer(ctx context.Context, config *cri.ContainerConfig) error {
	made, err := a.Pods.CreateContainer(ctx, &cri.CreateContainerRequest{PodSandboxId: a.sandboxID, SandboxConfig: &a.sandbox, Config: config})
	if err != nil {
		return err
	}
	var log *os.File
	if a.sandbox.LogDirectory != "" && config.LogPath != "" {
		path := filepath.Join(a.sandbox.LogDirectory, config.LogPath)
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			// One that is there is from the pod's last stay, and the stream has all of it.
			log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o640)
		}
	}
	if a.logs = append(a.logs, log); err == nil {
		_, err = a.Pods.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: made.ContainerId})
	}
	return err
}

func (a *arrival) openTrees(ctx context.Context) error {
	located, err := moving.Locate.Call(ctx, dialShim(a.sandboxID), rpc.Empty{})
	for i, files := range located {
		folders := []string{files.Root}
		for _, path := range a.manifest.Containers[i].OwnVolumes {
			if folders = append(folders, files.Volumes[path]); !isOwnVolume(files.Volumes[path], files.ID) {
				return fmt.Errorf("containerd has made no volume for %.200q", path)
			}
		}
		for _, folder := range folders {
			root, err := os.OpenRoot(folder)
			if err != nil {
				return err
			}
			a.trees = append(a.trees, &layer.Receiver{Root: root})
		}
	}
	return err
}

// load returns once QEMU has the whole guest, which is stopped.
func (a *arrival) load(ctx context.Context) error {
	socket, err := listenForGuest(a.sandboxID)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	received := make(chan error, 1)
	go func() {
		_, err := moving.Receive.Call(ctx, dialShim(a.sandboxID), socket.path)
		if received <- err; err != nil {
			cancel()
		}
	}()
	qemu, err := socket.accept(ctx)
	if err == nil {
		err = a.sort(&patientConn{Conn: qemu, patience: a.Config.Timeouts.Call})
	}
	// If QEMU has hung up, its own words say more.
	if _, hungUp := errors.AsType[qemuError](err); err == nil || hungUp || qemu == nil {
		select {
		case failure := <-received:
			return cmp.Or(failure, err)
		case <-time.After(a.Config.Timeouts.Call):
			return fmt.Errorf("QEMU has not loaded the guest in %s", a.Config.Timeouts.Call)
		}
	}
	return err
}

// statePartition has the containers' files.
const statePartition = "/var/lib"

type qemuError struct{ error }

// sort passes each frame to its place, up to Stopped.
func (a *arrival) sort(qemu io.Writer) error {
	for {
		frame, err := a.in.Next()
		if err != nil {
			return fmt.Errorf("reading the pod: %w", err)
		}
		channel := int(frame.Channel)
		switch isFile := frame.Kind == podstream.Entry || frame.Kind == podstream.Data; {
		case frame.Kind != podstream.Guest && room.IsFull(statePartition):
			err = errors.New("the state partition has no room for the pod's files")
		case isFile && channel < len(a.trees):
			err = a.trees[channel].Take(frame)
		case frame.Kind == podstream.Log && channel < len(a.logs) && a.logs[channel] != nil:
			_, err = a.logs[channel].Write(frame.Body)
		case frame.Kind == podstream.Guest:
			if _, err = qemu.Write(frame.Body); err != nil {
				err = qemuError{err}
			}
		case frame.Kind == podstream.Stopped:
			for _, tree := range a.trees {
				err = errors.Join(err, tree.Flush())
			}
			return errors.Join(err, frame.Decode(&a.positions))
		default:
			err = fmt.Errorf("a frame of kind %d for channel %d has no place", frame.Kind, channel)
		}
		if err != nil {
			return err
		}
	}
}

func (a *arrival) run(ctx context.Context) error {
	a.isCommitted = true
	_, err := moving.Run.Call(ctx, dialShim(a.sandboxID), a.positions)
	a.hasRun = err == nil
	return err
}

// attach gives the guest that runs its VF.
func (a *arrival) attach(ctx context.Context) error {
	_, unheld := a.hold(a.ticket.Guest, a.ticket.Pod, a.sandboxID)
	if _, err := moving.Stay.Call(ctx, dialShim(a.sandboxID), false); err != nil {
		return fmt.Errorf("it runs over virtio-net, and `fastiovctl resume %.13s` tries its VF again: %w", a.sandboxID, err)
	}
	return unheld
}

func (a *arrival) close(ctx context.Context) (err error) {
	for _, tree := range a.trees {
		_ = tree.Flush() // It only closes what a failure has left open.
		_ = tree.Root.Close()
	}
	for _, log := range a.logs {
		_ = log.Close()
	}
	// That ends a pod which still waits for its guest.
	a.ticket.Close()
	if !a.hasRun && a.sandboxID != "" {
		_, err = a.Pods.RemovePodSandbox(context.WithoutCancel(ctx), &cri.RemovePodSandboxRequest{PodSandboxId: a.sandboxID})
	}
	if !a.hasRun && a.undoHolds != nil {
		a.undoHolds()
	}
	if a.unlock != nil {
		a.Desk.Clear()
		a.unlock()
	}
	return err
}
