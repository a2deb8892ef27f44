package plugin

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/vishvananda/netlink"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

func (r *rig) refused(err error, code uint, words string) {
	r.t.Helper()
	if coded, ok := errors.AsType[*types.Error](err); !ok || coded.Code != code || !strings.Contains(coded.Msg, words) {
		r.t.Fatalf("got %#v, want code %d and %q", err, code, words)
	}
}

func TestIPAMGetsOneProcessorAndSlackTimers(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", "")))
	if got, err := os.ReadFile(filepath.Join(r.folder, "runtime")); string(got) != "1 5000000\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAddGivesTheGuestAllOfIPAMsResultUnderOneMAC(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", `, "mtu": 1400`)))
	r.expect(true, "ADD pod")
	lease := r.leases[attachment("pod")]
	got, _ := json.Marshal(lease.Interface)
	want := `{"name":"eth0","mac":"` + lease.Settings.MAC + `","mtu":1400,"addresses":["198.18.0.7/16","2001:db8::7/64"],"routes":[` +
		`{"destination":"0.0.0.0/0","gateway":"198.18.0.1"},{"destination":"::/0","gateway":"2001:db8::1"},` +
		`{"destination":"10.0.0.0/8","gateway":"198.18.0.2","mtu":1400,"priority":5,"table":9},{"destination":"192.0.2.0/24","scope":253}]}`
	if string(got) != want {
		t.Errorf("the guest gets\n%s, want\n%s", got, want)
	}

	var result current.Result
	r.must(json.Unmarshal(r.stdout.Bytes(), &result))
	link, err := r.links.LinkByName("eth0")
	r.must(err)
	mac, _ := net.ParseMAC(lease.Settings.MAC)
	if mac[0]&3 != 2 || link.Attrs().HardwareAddr.String() != mac.String() || result.Interfaces[0].Mac != mac.String() {
		t.Errorf("the PF gets %s, the link has %s, and the result says %s", mac, link.Attrs().HardwareAddr, result.Interfaces[0].Mac)
	}
	if result.CNIVersion != "1.1.0" || len(result.IPs) != 2 || *result.IPs[1].Interface != 0 || len(result.DNS.Nameservers) != 1 {
		t.Errorf("the result is %s", &r.stdout)
	}
	if spans, _ := r.timeline("pod").Read(); len(spans) != 2 || spans[0].Stage != "queue" || spans[1].Stage != "cni" {
		t.Errorf("the timeline is %v", spans)
	}
}

func TestAnOldRuntimeGetsItsOwnFormatWithThePodsOwnAddress(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", `, "cniVersion": "0.3.1", "device": "none", "ipam": {}, "runtimeConfig": {"ips": ["192.0.2.7/24"]}`)))
	if out := r.stdout.String(); !r.leases[attachment("pod")].NoDevice || !strings.Contains(out, `"version": "4"`) || !strings.Contains(out, "192.0.2.7/24") {
		t.Errorf("the lease is %+v, and the result %s", r.leases, out)
	}
}

func TestAnAddKeepsItsPlaceWhenTheDaemonRestartsAndEndsItsTurnIfItFails(t *testing.T) {
	r := newRig(t)
	r.restarts, r.refusal = 1, rpc.Errorf(nodeapi.CodeExhausted, "no free VF")
	r.refused(r.funcs.Add(r.args("pod", "")), types.ErrTryAgainLater, "no free VF")
	if len(r.turns) != 3 || r.turns[0] != r.turns[1] || r.turns[2] != "end" {
		t.Errorf("the calls were %q", r.turns)
	}
}

func TestAnAddWhoseRuntimeDiedWhileItWasQueuedTakesNothing(t *testing.T) {
	r := newRig(t)
	reader, writer, err := os.Pipe()
	r.must(errors.Join(err, reader.Close()))
	r.plugin.Stdout = writer
	r.refused(r.plugin.Funcs().Add(r.args("pod", "")), types.ErrInternal, "the runtime has gone")
	r.expect(false, "")
}

func TestAFailedAddGivesEverythingBack(t *testing.T) {
	r := newRig(t)
	r.refused(r.funcs.Add(r.args("pod", `, "ipam": {"type": "ipam", "full": true}`)), types.ErrInternal, "ipam (ipam): no IP addresses available")
	r.expect(false, "ADD pod, DEL pod")
	r.refusal = rpc.Errorf(nodeapi.CodeExhausted, "no free VF")
	r.refused(r.funcs.Add(r.args("pod", "")), types.ErrTryAgainLater, `network "net": no free VF`)
	r.expect(false, "ADD pod, DEL pod")
	// This result can't be printed, which is the last thing that can fail.
	r.refusal = nil
	r.refused(r.funcs.Add(r.args("pod", `, "cniVersion": "9.9.9"`)), types.ErrInternal, "9.9.9")
	r.expect(false, "ADD pod, DEL pod")
}

func TestARepeatedAddAndALateDelLeaveTheOwnerAlone(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", "")))
	r.refused(r.funcs.Add(r.args("pod", "")), types.ErrInternal, "exists")
	r.must(r.funcs.Del(r.args("earlier", "")))
	r.expect(true, "ADD pod, DEL earlier")
}

func TestDelSucceedsTwiceAndWithoutItsNamespace(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", "")))
	for _, netns := range []string{r.netns, r.netns, "", filepath.Join(r.folder, "gone"), filepath.Join(r.folder, "ipam")} {
		args := r.args("pod", "")
		args.Netns = netns
		r.must(r.funcs.Del(args))
	}
	r.expect(false, "ADD pod"+strings.Repeat(", DEL pod", 5))
}

func TestAWrongConfigurationIsRefusedWithItsFileAndStillDeletes(t *testing.T) {
	r := newRig(t)
	file := filepath.Join(r.folder, "10-net.conflist")
	r.must(os.WriteFile(file, []byte(`{"name": "net"}`), 0o600))
	r.refused(r.funcs.Add(r.args("pod", `, "vlan": -1`)), types.ErrInvalidNetworkConfig, `network "net" in `+file+": vlan: -1 is refused")
	r.expect(false, "")
	r.must(r.funcs.Add(r.args("pod", "")))
	r.must(r.funcs.Del(r.args("pod", `, "vlan": -1`)))
	r.expect(false, "ADD pod, DEL pod")
}

func TestAnIPAMPluginThatIsNotThereIsRefusedAndStillDeletes(t *testing.T) {
	r := newRig(t)
	const mistyped = `, "ipam": {"type": "host-locl"}`
	r.refused(r.funcs.Add(r.args("pod", mistyped)), types.ErrInvalidNetworkConfig, "ipam.type")
	r.must(r.funcs.Add(r.args("pod", "")))
	r.must(r.funcs.Del(r.args("pod", mistyped)))
	r.expect(false, "ADD pod")
}

func TestCheckNoticesALostAddressAndASickVF(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.Add(r.args("pod", "")))
	args := r.args("pod", `, "prevResult": `+r.stdout.String())
	r.must(r.funcs.Check(args))
	r.expect(true, "ADD pod, CHECK pod")
	r.refused(r.funcs.Check(r.args("pod", `, "prevResult": `+strings.Replace(r.stdout.String(), "0.7/16", "0.8/16", 1))), types.ErrInternal, "198.18.0.8/16")

	link, err := r.links.LinkByName("eth0")
	r.must(err)
	address, _ := netlink.ParseAddr("198.18.0.7/16")
	r.must(r.links.AddrDel(link, address))
	r.refused(r.funcs.Check(args), types.ErrInternal, "has lost the address 198.18.0.7/16")
	r.refusal = errors.New("PF eth1 has no link")
	r.refused(r.funcs.Check(args), types.ErrInternal, "no link")
}

func TestGCAndStatusWorkWithAnIPAMPluginThatKnowsNeither(t *testing.T) {
	r := newRig(t)
	r.must(r.funcs.GC(r.args("", `, "cni.dev/valid-attachments": [{"containerID": "valid", "ifname": "eth0"}]`)))
	r.must(r.funcs.Status(r.args("", "")))
	r.expect(false, "DEL stale")
	r.refusal = rpc.Errorf(nodeapi.CodeExhausted, "there is no VF")
	r.refused(r.funcs.Status(r.args("", "")), types.ErrPluginNotAvailable, "there is no VF")
}

func TestLogFileGetsWhatLogLevelAllows(t *testing.T) {
	r := newRig(t)
	file := filepath.Join(r.folder, "log")
	keys := `, "logLevel": "error", "logFile": "` + file + `"`
	r.must(r.funcs.Add(r.args("pod", keys)))
	r.refused(r.funcs.Add(r.args("pod", keys)), types.ErrInternal, "exists")
	if text, _ := os.ReadFile(file); strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), "sandbox=pod") {
		t.Errorf("the log is %q", text)
	}
}
