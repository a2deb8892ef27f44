// Package move takes a dedicated pod to another node or into a file, and makes it again from either.
//
// The shim moves the guest. This package moves all that is around it: what containerd knows, the files, the logs and the addresses.
package move

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
)

// Node is this one.
type Node struct {
	Pods      cri.RuntimeServiceClient
	Images    cri.ImageServiceClient
	Config    config.Config
	Release   string
	Processor device.Processor
	Desk      moving.Desk
	Holds     moving.Holds
}

// manifest is a stream's first frame. It is part of a checkpoint, so no field may change its meaning.
type manifest struct {
	// Release is that of the node which the pod has left.
	Release string `json:"release"`
	// Sandbox is the encoded PodSandboxConfig.
	Sandbox []byte       `json:"sandbox"`
	Guest   moving.Guest `json:"guest"`
	// Containers are in the order of the guest's.
	Containers []container `json:"containers"`
	// The rest is what the guest was built for.
	Machine      string   `json:"machine"`
	Vendor       string   `json:"vendor"`
	Instructions []string `json:"instructions"`
	RootImage    string   `json:"root_image_sha256"`
	Layout       string   `json:"layout"`
}

type container struct {
	// Config is the encoded ContainerConfig.
	Config []byte `json:"config"`
	// Image is the id, and Source a name by which just that image can be pulled, if it has one.
	Image  string `json:"image"`
	Source string `json:"source,omitempty"`
	// OwnVolumes has the paths, in the container, of the volumes that its image declares. The stream has a tree for the root, and then one for each.
	OwnVolumes []string `json:"own_volumes,omitempty"`
}

// answer is what a node says at each step of a pod's arrival.
type answer struct {
	Error     string `json:"error,omitempty"`
	NeedsRoot bool   `json:"needs_root,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty"`
}

// instructionSets begin the names of the CPU's flags that a program may have relied on. The others change with the host's kernel.
var instructionSets = []string{
	"3dnow", "abm", "adx", "aes", "amx", "avx", "bmi", "cldemote", "clflushopt", "clwb", "clzero", "cx16", "enqcmd", "f16c", "fma", "fsgsbase",
	"gfni", "hle", "invpcid", "la57", "movbe", "movdir", "pcid", "pclmul", "pdpe1gb", "pku", "pni", "popcnt", "rdpid", "rdpru", "rdrand", "rdseed",
	"rdtscp", "rtm", "serialize", "sha", "smap", "smep", "sse", "ssse", "tsxldtrk", "umip", "vaes", "vpclmul", "waitpkg", "wbnoinvd", "xsave",
}

func instructionsOf(p device.Processor) []string {
	return slices.DeleteFunc(slices.Clone(p.Flags), func(flag string) bool {
		return !slices.ContainsFunc(instructionSets, func(set string) bool { return strings.HasPrefix(flag, set) })
	})
}

// checkFit refuses a guest that could not go on here.
func (n Node) checkFit(m manifest) error {
	lacking := slices.DeleteFunc(slices.Clone(m.Instructions), func(flag string) bool { return slices.Contains(n.Processor.Flags, flag) })
	switch {
	case m.Machine != vmm.DedicatedMachine:
		return fmt.Errorf("the guest is a machine %.32q of release %.32q, and this node has only %s", m.Machine, m.Release, vmm.DedicatedMachine)
	case m.Vendor != n.Processor.Vendor:
		return fmt.Errorf("the guest ran on a CPU by %.32q, and this node's is by %s", m.Vendor, n.Processor.Vendor)
	case len(lacking) > 0:
		return fmt.Errorf("this node's CPU lacks what the guest may use: %.300s", strings.Join(lacking, " "))
	case len(m.Containers) != len(m.Guest.Containers):
		return errors.New("the pod's two lists of containers differ")
	}
	return nil
}

// checkAlone refuses a node in a cluster.
func (n Node) checkAlone() error {
	if n.Config.Host.Kubernetes.On() {
		return errors.New("the node is in a cluster: kubelet would start the pod afresh where it left, and remove it where it arrives")
	}
	return nil
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func dialShim(sandboxID string) rpc.Dialer {
	return func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", moving.Socket(sandboxID))
		if err != nil {
			return nil, fmt.Errorf("reaching the pod's shim: %w", err)
		}
		return conn, nil
	}
}

// Resume lets a pod run here, with its VF, whose move was cut short.
func Resume(ctx context.Context, sandboxID string) error {
	_, err := moving.Stay.Call(ctx, dialShim(sandboxID), true)
	return err
}

// guestSocket is where QEMU, by way of its shim, sends or gets the guest.
type guestSocket struct {
	*net.UnixListener
	path string
}

func listenForGuest(sandboxID string) (guestSocket, error) {
	// The shim serves one mover at a time, and this one has been served.
	path := filepath.Join(moving.SocketFolder, sandboxID+".guest")
	if err := os.RemoveAll(path); err != nil {
		return guestSocket{}, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	return guestSocket{listener, path}, err
}

// accept returns a connection that ends with ctx.
func (s guestSocket) accept(ctx context.Context) (*net.UnixConn, error) {
	defer s.Close()
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	conn, err := s.AcceptUnix()
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}
