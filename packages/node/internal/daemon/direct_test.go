package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/prepare"
)

// withPools has a PF of 4 VFs, and a parent with room for 2 devices.
func withPools(t *testing.T, pools ...config.Pool) *rig {
	r := newRig(t, 4)
	r.machine.AddType("nic", "small", 2)
	r.restart(func(opts *Options) { opts.Config.Pools = pools })
	r.prepare()
	return r
}

func (r *rig) prepare() {
	r.must(prepare.Node{Host: r.opts.Host, Store: r.opts.Store, Config: r.opts.Config, CDI: r.opts.CDI}.All(r.t.Context()))
}

var mediatedPool = config.Pool{Name: "small", Parent: "nic", Type: "small", DeviceFiles: true}

func inSmall(in *nodeapi.LeaseRequest) { in.Selector.Pool, in.AnyMAC = "small", true }

func (r *rig) deviceFiles(sandbox string) string {
	text, _ := os.ReadFile(filepath.Join(string(r.opts.CDI), "fastiov-"+sandbox+".json"))
	return string(text)
}

func (r *rig) groupFile(uuid string) string {
	link, err := r.machine.Readlink("/sys/bus/mdev/devices/" + uuid + "/iommu_group")
	r.must(err)
	return `"/dev/vfio/` + filepath.Base(link) + `"`
}

func TestAMediatedDeviceIsReplacedBetweenTwoPodsOnceItIsClosed(t *testing.T) {
	r := withPools(t, mediatedPool)
	uuid := r.lease("first", inSmall)
	first := r.groupFile(uuid)
	if files := r.deviceFiles("first"); !strings.Contains(files, first) || !strings.Contains(files, uuid) {
		t.Errorf("the first pod gets %s", files)
	}
	r.machine.Hold(uuid, true)
	r.del("first")
	if r.expect(uuid, nodeapi.Releasing); r.deviceFiles("first") != "" || r.groupFile(uuid) != first {
		t.Errorf("while it is open, the device is %s, and its pod gets %s", r.groupFile(uuid), r.deviceFiles("first"))
	}
	r.machine.Hold(uuid, false)
	r.await(uuid, nodeapi.Free)
	if again := r.lease("second", inSmall); again != uuid || r.groupFile(uuid) == first || !strings.Contains(r.deviceFiles("second"), r.groupFile(uuid)) {
		t.Errorf("the second pod gets %s", r.deviceFiles("second"))
	}
}

func TestTheNextDaemonFinishesAReplacementAndMendsTheDeviceFiles(t *testing.T) {
	r := withPools(t, mediatedPool)
	uuid, _ := r.lease("gone", inSmall), r.lease("stays", inSmall)
	r.machine.BeforeWrite = func(path, _ string) error {
		if filepath.Base(path) == "create" {
			return syscall.EIO
		}
		return nil
	}
	r.del("gone")
	r.expect(uuid, nodeapi.Releasing)
	r.restart(func(opts *Options) {
		r.machine.BeforeWrite = nil
		r.must(os.Rename(filepath.Join(string(opts.CDI), "fastiov-stays.json"), filepath.Join(string(opts.CDI), "fastiov-gone.json")))
	})
	r.await(uuid, nodeapi.Free)
	if r.groupFile(uuid); r.deviceFiles("gone") != "" || r.deviceFiles("stays") == "" {
		t.Errorf("the pods get %q and %q", r.deviceFiles("gone"), r.deviceFiles("stays"))
	}
}

func TestASettingIsRefusedByNameUnlessTheParentTakesIt(t *testing.T) {
	r := withPools(t, mediatedPool)
	r.refused(r.tryLease("a", inSmall, func(in *nodeapi.LeaseRequest) { in.AnyMAC, in.Settings.VLAN, in.Settings.MaxTxRate = false, 7, 1 }),
		nodeapi.CodeInvalid, "mac, vlan, max_tx_rate: nic offers no way")
	withMAC := mediatedPool
	withMAC.MACFile = "mac"
	r = withPools(t, withMAC)
	uuid := r.lease("a", inSmall)
	if mac, _ := r.machine.Read("/sys/bus/mdev/devices/" + uuid + "/mac"); mac == "" || mac != r.vf(uuid).MAC {
		t.Errorf("the parent was given %q", mac)
	}
}

func TestANetworkThatNamesNoPoolGetsNoMediatedDevice(t *testing.T) {
	r := withPools(t, mediatedPool)
	for _, sandbox := range []string{"a", "b", "c", "d"} {
		r.lease(sandbox)
	}
	r.refused(r.tryLease("e"), nodeapi.CodeExhausted, "of 4, 4 leased")
	if files := r.deviceFiles("a"); files != "" {
		t.Errorf("a pool that hands out no files gave %s", files)
	}
}

func TestANetworkThatNamesNoPoolLeavesTheVFsOfNetworkFunctions(t *testing.T) {
	r := withPools(t, config.Pool{Name: "dpdk", PF: "eth1", DeviceFiles: true}, config.Pool{Name: "late", PF: "eth9"})
	r.refused(r.tryLease("a"), nodeapi.CodeExhausted, "pool late")
}

func TestInAClusterOnlyKubeletsChoiceGetsADevicesFiles(t *testing.T) {
	r := withPools(t, mediatedPool)
	devices := slices.DeleteFunc(r.Describe().VFs, func(vf nodeapi.VF) bool { return !vf.Special })
	r.restart(func(opts *Options) {
		opts.Allocations = func(context.Context) (map[string]string, error) {
			return map[string]string{devices[0].Address: "ns/owner"}, nil
		}
	})
	ask := func(pod string, index int) error {
		return r.tryLease(pod, inSmall, func(in *nodeapi.LeaseRequest) { in.Pod, in.Selector.Address = "ns/"+pod, devices[index].Address })
	}
	r.refused(ask("other", 0), nodeapi.CodeExhausted, "kubelet has given them all to other pods")
	r.must(errors.Join(ask("other", 1), ask("owner", 0)))
	if r.deviceFiles("other") != "" || r.deviceFiles("owner") == "" {
		t.Errorf("the pods get %q and %q", r.deviceFiles("other"), r.deviceFiles("owner"))
	}
}

func TestADevicesFilesOutlastItsPoolButNotTheDevice(t *testing.T) {
	for name, makeAnother := range map[string]func(*rig){"by the daemon": func(r *rig) { r.del("b") }, "by a run of fastiov-pools": (*rig).prepare} {
		r := withPools(t, mediatedPool)
		uuid, _ := r.lease("a", inSmall), r.lease("b", inSmall)
		r.restart(func(opts *Options) { opts.Config.Pools[0].Name = "renamed" })
		before := r.deviceFiles("a")
		r.must(r.machine.Write("/sys/bus/mdev/devices/"+uuid+"/remove", "1"))
		if makeAnother(r); before == "" || r.deviceFiles("a") != "" {
			t.Errorf("%s: the pod had %q, and has %q", name, before, r.deviceFiles("a"))
		}
	}
}

func TestADevicesHugePagesAreItsPodsAlone(t *testing.T) {
	r := withPools(t, config.Pool{Name: "dpdk", PF: "eth1", VFs: 3, DeviceFiles: true, HugePages: 256 * mib})
	if memory := r.Describe().Memory; memory.TotalBytes != 244*mib || memory.FreeBytes != 244*mib {
		t.Errorf("guests have %+v", memory)
	}
	r.lease("a")
	if files := r.deviceFiles("a"); !strings.Contains(files, "size=268435456") {
		t.Errorf("a container gets %s", files)
	}
	_, err := r.tryAdmit("a", 246*mib)
	r.refused(err, nodeapi.CodeExhausted, "not enough huge pages")
	grant, err := r.tryAdmit("a", 128*mib)
	if free := r.Describe().Memory.FreeBytes; err != nil || grant.MemoryBytes != 388*mib || grant.HugePages != 256*mib || free != 116*mib {
		t.Errorf("got %+v, %v, and %d MiB are free", grant, err, free/mib)
	}
}
