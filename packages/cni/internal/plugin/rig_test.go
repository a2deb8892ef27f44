package plugin

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/timeline"
)

// newNamespace makes a network namespace on a thread that then ends.
func newNamespace() (namespace netns.NsHandle, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		own, _ := netns.Get()
		defer func() { _ = own.Close() }()
		if namespace, err = netns.New(); err == nil {
			err = netns.Set(own)
		}
	}()
	<-done
	return namespace, err
}

func TestMain(m *testing.M) {
	namespace, err := newNamespace()
	if err != nil {
		log.Fatalf("these tests make network namespaces, and so need root: %v", err)
	}
	handle, err := netlink.NewHandleAt(namespace)
	if err != nil {
		log.Fatal(err)
	}
	if handle.LinkAdd(&netlink.Dummy{LinkAttrs: netlink.LinkAttrs{Name: "probe"}}) != nil {
		dummyKind = "bridge"
	}
	os.Exit(m.Run())
}

// ipamScript logs its calls. Like Debian's plugins, it knows the specification up to 1.0.
const ipamScript = `#!/bin/sh
here=${0%/*}
[ "$CNI_COMMAND" != VERSION ] || exec echo '{"cniVersion": "1.0.0", "supportedVersions": ["0.4.0", "1.0.0"]}'
conf=$(cat)
case $conf in *'"1.1.0"'*) echo '{"code": 1, "msg": "incompatible CNI versions"}'; exit 1 ;; esac
echo "$CNI_COMMAND $CNI_CONTAINERID" >>"$here/calls"
echo "$GOMAXPROCS $(cat /proc/self/timerslack_ns)" >"$here/runtime"
case $conf in *'"full"'*) echo '{"code": 999, "msg": "no IP addresses available"}'; exit 1 ;; esac
[ "$CNI_COMMAND" != ADD ] || echo '{"cniVersion": "1.0.0",
	"ips": [{"address": "198.18.0.7/16", "gateway": "198.18.0.1"}, {"address": "2001:db8::7/64", "gateway": "2001:db8::1"}],
	"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}, {"dst": "10.0.0.0/8", "gw": "198.18.0.2", "mtu": 1400, "priority": 5, "table": 9},
		{"dst": "192.0.2.0/24", "scope": 253}],
	"dns": {"nameservers": ["198.18.0.53"]}}'
`

// rig is the plugin in a real namespace. The daemon and the IPAM plugin are stand-ins.
type rig struct {
	t      *testing.T
	plugin Plugin
	funcs  skel.CNIFuncs
	folder string
	netns  string
	links  *netlink.Handle
	stdout bytes.Buffer
	// leases is the daemon's books, and refusal its answer to the next lease.
	leases  map[nodeapi.Attachment]nodeapi.LeaseRequest
	refusal error
	// turns has the calls about turns. The daemon is restarting for the first few.
	turns    []string
	restarts int
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, folder: t.TempDir(), leases: map[nodeapi.Attachment]nodeapi.LeaseRequest{}}
	namespace, err := newNamespace()
	r.must(err)
	t.Cleanup(func() { _ = namespace.Close() })
	r.netns = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(namespace))
	r.links, err = netlink.NewHandleAt(namespace)
	r.must(err)
	t.Cleanup(r.links.Close)
	r.must(os.WriteFile(filepath.Join(r.folder, "ipam"), []byte(ipamScript), 0o700))
	server := r.daemon()
	r.plugin = Plugin{
		Dial: func(context.Context) (io.ReadWriteCloser, error) {
			near, far := net.Pipe()
			go server.ServeConn(far)
			return near, nil
		},
		Timeline: r.timeline, Folders: []string{r.folder}, DANFolder: filepath.Join(r.folder, "dans"), Stdout: &r.stdout,
		Desk: moving.Desk(r.folder), Holds: moving.Holds(filepath.Join(r.folder, "holds")),
	}
	r.funcs = r.plugin.Funcs()
	return r
}

func (r *rig) timeline(id string) timeline.Record {
	return timeline.Record(filepath.Join(r.folder, id))
}

func (r *rig) daemon() rpc.Server {
	s := rpc.Server{}
	nodeapi.AwaitTurn.Handle(s, func(_ context.Context, in nodeapi.TurnRequest) (rpc.Empty, error) {
		if r.turns = append(r.turns, in.Since.String()); len(r.turns) <= r.restarts {
			return rpc.Empty{}, rpc.Errorf(nodeapi.CodeAskAgain, "restarting")
		}
		return rpc.Empty{}, nil
	})
	nodeapi.EndTurn.Handle(s, func(context.Context, nodeapi.EndTurnRequest) (rpc.Empty, error) {
		r.turns = append(r.turns, "end")
		return rpc.Empty{}, nil
	})
	nodeapi.Lease.Handle(s, func(_ context.Context, in nodeapi.LeaseRequest) (nodeapi.Device, error) {
		if r.refusal == nil {
			r.leases[in.Attachment] = in
		}
		return nodeapi.Device{Address: "0000:01:10.0", Interface: in.Interface}, r.refusal
	})
	nodeapi.Inspect.Handle(s, func(_ context.Context, in nodeapi.Attachment) (nodeapi.Device, error) {
		return nodeapi.Device{Interface: r.leases[in].Interface}, r.refusal
	})
	nodeapi.Release.Handle(s, func(_ context.Context, in nodeapi.Attachment) (rpc.Empty, error) {
		delete(r.leases, in)
		return rpc.Empty{}, nil
	})
	nodeapi.Collect.Handle(s, func(_ context.Context, in nodeapi.CollectRequest) ([]nodeapi.Attachment, error) {
		if len(in.Valid) != 1 || in.Valid[0] != attachment("valid") {
			return nil, fmt.Errorf("the valid attachments are %v", in.Valid)
		}
		return []nodeapi.Attachment{attachment("stale")}, nil
	})
	nodeapi.Serves.Handle(s, func(context.Context, nodeapi.Selector) (rpc.Empty, error) { return rpc.Empty{}, r.refusal })
	return s
}

func attachment(sandbox string) nodeapi.Attachment {
	return nodeapi.Attachment{SandboxID: sandbox, IfName: "eth0", Network: "net"}
}

// args is a call for a sandbox. keys come last in the configuration, and so override.
func (r *rig) args(sandbox, keys string) *skel.CmdArgs {
	return &skel.CmdArgs{
		ContainerID: sandbox, Netns: r.netns, IfName: "eth0", Path: r.folder,
		StdinData: []byte(`{"cniVersion": "1.1.0", "name": "net", "type": "fastiov", "ipam": {"type": "ipam"}` + keys + "}"),
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// expect compares all that exists: whether there is a lease and a link, and IPAM's calls since the last look.
func (r *rig) expect(attached bool, ipamCalls string) {
	r.t.Helper()
	text, _ := os.ReadFile(filepath.Join(r.folder, "calls"))
	r.must(os.RemoveAll(filepath.Join(r.folder, "calls")))
	calls := strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", ", ")
	_, noLink := r.links.LinkByName("eth0")
	if (len(r.leases) > 0) != attached || (noLink == nil) != attached || calls != ipamCalls {
		r.t.Errorf("leases %v, link error %v, IPAM calls %q; want attached %t and %q", r.leases, noLink, calls, attached, ipamCalls)
	}
}
