package prepare

import (
	"strings"
	"syscall"
	"testing"

	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/state"
)

const smallPool = "[[pool]]\nparent = 'nic'\ntype = 'small'\n"

func withParent(t *testing.T, pfs int) rig {
	r := newRig(t, pfs, 4*gib)
	r.AddType("nic", "small", 5)
	r.AddType("nic", "large", 2)
	return r
}

func (r rig) expectInstances(want int) {
	r.t.Helper()
	if uuids, _ := r.List("/sys/bus/mdev/devices"); len(uuids) != want {
		r.t.Errorf("the devices are %v, and should be %d", uuids, want)
	}
}

func TestMediatedDevicesFollowTheirPoolAndLeaveOthersAlone(t *testing.T) {
	r := withParent(t, 1)
	r.must(r.Write("/sys/class/mdev_bus/nic/mdev_supported_types/small/create", "83b8f4f2-509f-382f-3c1e-e6bfe0fa0001"))
	r.apply(smallPool, "eth1:7 small:4")
	if uuid := r.inventory().Pools[1].VFs[0].Address; !spelling.IsUUID(uuid) {
		t.Errorf("%s is no UUID", uuid)
	}
	r.Writes()
	r.apply(smallPool, "eth1:7 small:4")
	if writes := strings.Join(r.Writes(), " "); strings.Contains(writes, "mdev") {
		t.Errorf("a second run wrote %s", writes)
	}
	r.apply(smallPool+"instances = 2", "eth1:7 small:2")
	r.expectInstances(3)
	r.apply("", "eth1:7")
	r.expectInstances(1)
}

func TestAMediatedPoolThatCannotBeHadNamesTheParentAndItsOffer(t *testing.T) {
	r := withParent(t, 0)
	r.apply(smallPool+"instances = 6", "small:5", "instances = 6", "more than nic offers: it has room for 5 of type small")
	r.apply("[[pool]]\nparent = 'nic'\ntype = 'tiny'", "tiny:0", `"tiny"`, "none of nic, which offers large (2 available), small (5 available)")
	r.apply("[[pool]]\nparent = 'gpu'\ntype = 'small'", "small:0", `parent = "gpu"`, "the parents of this node: nic")
}

func TestMediatedDevicesOfARunThatWasCutOffAreFound(t *testing.T) {
	r := withParent(t, 0)
	r.BeforeWrite = func(_, value string) error {
		if strings.HasSuffix(value, "0003") {
			return syscall.EIO
		}
		return nil
	}
	r.apply(smallPool, "small:3", "nic did not make a device")
	r.must(r.store.Publish(state.Inventory{}))
	r.apply(smallPool+"instances = 1", "small:1")
	r.expectInstances(1)
}

func TestAMediatedDeviceInUseOutlivesItsPlaceInThePool(t *testing.T) {
	r := withParent(t, 0)
	r.apply(smallPool, "small:5")
	devices := r.inventory().Pools[0].VFs
	r.must(r.store.Leases.Put(devices[3].Address, state.Lease{VF: devices[3]}))
	r.Hold(devices[4].Address, true)
	r.apply(smallPool+"instances = 1", "small:1", "nic keeps its device "+devices[3].Address, devices[4].Address)
	r.expectInstances(3)
	r.expectWaiting(true, false)
}

func TestDevicesWhoseHugePagesDoNotExistAreReported(t *testing.T) {
	newRig(t, 1, 4*gib).apply("memory.huge_pages = '1GiB'\n[[pool]]\npf = 'eth1'\nhuge_pages_each = '256MiB'", "eth1:7", "comes to 1820 MiB for the devices of NUMA node 0")
}
