package command

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fastiov/packages/ctl/internal/services"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
)

// rig is a healthy node with one pod. The daemon is a stand-in that describes state.
type rig struct {
	Node
	t          *testing.T
	machine    *devicetest.Machine
	state      nodeapi.Node
	reinstated string
	// ran lists the commands that the node was given, and hostname is its name.
	ran      []string
	hostname string
}

func newRig(t *testing.T) *rig {
	folder, server := t.TempDir(), rpc.Server{}
	r := &rig{t: t, machine: devicetest.New(6 << 30), state: nodeapi.Node{
		VFs: []nodeapi.VF{
			{Address: "0000:01:10.0", State: nodeapi.InUse, Pool: "eth1", PF: "0000:01:00.0", SandboxID: "db12", MAC: "02:00:00:00:00:01", VLAN: 7},
			{Address: "0000:01:10.2", State: nodeapi.Free},
		},
		Pods:      []nodeapi.Pod{{SandboxID: "db12", Name: "web", Namespace: "shop", Devices: []string{"0000:01:10.0"}}},
		Sandboxes: []string{"db12", "ff34"}, Memory: nodeapi.Memory{TotalBytes: 1 << 30, FreeBytes: 2, KnownZeroBytes: 1},
		ConfigDigest: config.Default().Digest(),
	}}
	r.machine.AddPF("eth1", 7, 0)
	nodeapi.Describe.Handle(server, func(context.Context, rpc.Empty) (nodeapi.Node, error) { return r.state, nil })
	nodeapi.Reinstate.Handle(server, func(_ context.Context, in nodeapi.ReinstateRequest) (rpc.Empty, error) {
		r.reinstated = in.Address
		return rpc.Empty{}, nil
	})
	r.Node = Node{
		Dial: func(context.Context) (io.ReadWriteCloser, error) {
			near, far := net.Pipe()
			go server.ServeConn(far)
			return near, nil
		},
		Host:       r.machine.Host(),
		Templates:  template.Store{Folder: folder},
		Timeline:   func(id string) timeline.Record { return timeline.Record(filepath.Join(folder, id)) },
		ConfigPath: filepath.Join(folder, "node.toml"), LastGoodPath: filepath.Join(folder, "good"), OSRelease: filepath.Join(folder, "os-release"),
		Credentials: t.TempDir(),
		System: services.System{
			Root: folder, Run: r.run, RemoveLink: func(string) error { return nil },
			SetHostname: func(name string) error { r.hostname = name; return nil },
			Ports:       func() ([]services.Port, error) { return []services.Port{{Name: "eth1", MAC: "02:00:00:00:01:00"}}, nil },
		},
	}
	r.write(r.OSRelease, "ID=fastiov\nIMAGE_VERSION=\"1.2\"\n")
	r.Timeline("db12").Add(timeline.Span{Stage: "cni", Start: 1, End: 2})
	return r
}

func (r *rig) run(_ context.Context, command ...string) error {
	r.ran = append(r.ran, strings.Join(command, " "))
	if slices.Contains(command, "fastiov-node") {
		c, _ := config.InForce(r.ConfigPath, r.LastGoodPath)
		r.state.ConfigDigest = c.Digest()
	}
	return nil
}

func (r *rig) write(path, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		r.t.Fatal(err)
	}
}

// expect runs a command, and looks for each of words in what it prints. JSON is compacted first.
func (r *rig) expect(line string, wantStatus int, words ...string) {
	r.t.Helper()
	var stdout, stderr, compact bytes.Buffer
	status := r.Run(strings.Fields(line), &stdout, &stderr)
	got := stdout.String() + stderr.String()
	if json.Compact(&compact, stdout.Bytes()) == nil {
		got = compact.String()
	}
	for _, want := range words {
		if status != wantStatus || !strings.Contains(got, want) {
			r.t.Errorf("%s: status %d, want %d and %s in\n%s", line, status, wantStatus, want, got)
		}
	}
}

func TestTheJSONHasItsDocumentedShape(t *testing.T) {
	r := newRig(t)
	r.expect("status --json", 0, `{"version":"1.2","vfs":{"total":2,"free":1,"leased":0,"in_use":1,"releasing":0,"quarantined":0,"warm":0},`+
		`"memory":{"total_bytes":1073741824,"free_bytes":2,"known_zero_bytes":1},"pods":1,"starts":{"limit":0,"running":0,"queued":0},"warm":{"ready":0,"booting":0,"wanted":0,"memory_bytes":0,"hits":0,"misses":0,"problem":""},"limits":{"starts":0,"cni":0,"vmm":0,"setup":0,"create":0,"source":"","problem":""},"fast_path":{"skip_image_map":false,`)
	r.expect("vfs --json", 0, `[{"address":"0000:01:10.0","state":"in use","pool":"eth1","pf":"0000:01:00.0","numa_node":0,`+
		`"sandbox_id":"db12","mac":"02:00:00:00:00:01","vlan":7,"reason":""},`)
	r.expect("pods --json", 0, `[{"sandbox_id":"db12","name":"web","namespace":"shop","memory_bytes":0,"vcpus":0,"numa_node":0,`+
		`"shim_pid":0,"vmm_pid":0,"devices":["0000:01:10.0"],"warm":false}]`)
	r.expect("timeline --json", 0, `[{"sandbox_id":"db12","name":"web","stages":[{"stage":"cni","start_ns":1,"end_ns":2}]},{"sandbox_id":"ff34","name":"","stages":[]}]`)
	r.expect("timeline --trace", 0, `"name":"cni","ph":"X"`)
	r.expect("check --json", 0, `[{"name":"config","ok":true,"detail":"the defaults are in force"},`)
	r.state.Pods, r.state.Sandboxes = nil, nil
	r.expect("timeline --json", 0, "[]")
}

func TestAPodIsFoundByNameBeforeId(t *testing.T) {
	r := newRig(t)
	r.state.Pods = append(r.state.Pods, nodeapi.Pod{SandboxID: "ff34", Name: "db"})
	r.expect("timeline --json db ff", 0, `[{"sandbox_id":"ff34","name":"db","stages":[]}]`)
	r.expect("timeline shop/web", 0, "Stages of web")
	r.expect("timeline nobody", 1, `no pod has the name or id "nobody"`)
}

func TestAPodsNameCannotDriveTheTerminal(t *testing.T) {
	r := newRig(t)
	r.state.Pods[0].Name = "\x1b[2Jweb"
	r.expect("pods", 0, "?[2Jweb")
}

func TestCheckNamesEachCauseAndItsFirmwareSettingWithoutTheDaemon(t *testing.T) {
	r := newRig(t)
	for _, folder := range []string{"/sys/class", "/sys/bus/pci/devices"} {
		r.machine.Remove(folder)
	}
	r.machine.Set("/proc/interrupts", "")
	r.write(r.ConfigPath, "[guest]\nvcpus = 2")
	r.Dial = func(context.Context) (io.ReadWriteCloser, error) { return nil, errors.New("no socket") }
	r.expect("check", 1, "node.toml:2: guest.vcpus", "last good", "SVM Mode", `there is no IOMMU: enable "Intel VT-d"`,
		"Interrupt Remapping", `enable "SR-IOV"`, "FAIL  daemon")
}

func TestCheckReportsShortfallsAndAQuarantineThatTheOperatorCanEnd(t *testing.T) {
	r := newRig(t)
	r.state.PoolProblems, r.state.MemoryProblems = []string{"too few VFs"}, []string{"too few pages"}
	r.state.VFs[1].State, r.state.VFs[1].Reason = nodeapi.Quarantined, "no reset"
	r.write(r.ConfigPath, "guest.default_vcpus = 2")
	r.expect("check --json", 1, `"ok":false,"detail":"too few VFs"`, `"ok":false,"detail":"too few pages"`,
		"fastiovctl vfs release 0000:01:10.2", "has changed")
	r.expect("vfs release 01:10.2", 0, "out of quarantine")
	if r.reinstated != "0000:01:10.2" {
		t.Errorf("reinstated %q", r.reinstated)
	}
}

func TestCheckSpellsOutEachFlawOfTheCPUThatIsNotWhollyMitigated(t *testing.T) {
	r := newRig(t)
	for name, state := range map[string]string{
		"meltdown": "Not affected", "mds": "Mitigation: Clear CPU buffers; SMT vulnerable", "retbleed": "Vulnerable",
		"srbds": "Unknown: Dependent on hypervisor status", "itlb_multihit": "KVM: Mitigation: Split huge pages", "spectre_v1": "Mitigation: barriers",
	} {
		r.machine.Set("/sys/devices/system/cpu/vulnerabilities/"+name, state)
	}
	r.expect("check --json", 0, `{"name":"cpu-vulnerabilities","ok":true,"detail":"mds: Mitigation: Clear CPU buffers; SMT vulnerable\nretbleed: Vulnerable\nsrbds: Unknown`,
		`\nmitigated: itlb_multihit, spectre_v1"}`)
}

func TestConfigCheckNeedsNoNode(t *testing.T) {
	r := newRig(t)
	r.Dial = nil
	r.expect("config check", 0, "These are the defaults", `huge_pages = "70%"`)
	r.expect("config check "+r.ConfigPath, 1, "no such file")
	r.write(r.ConfigPath, "guest.default_memory = 1")
	r.expect("config check", 1, "node.toml:1: guest.default_memory")
	r.expect("config check --json", 1, `"ok":false,"errors":["`)
}
