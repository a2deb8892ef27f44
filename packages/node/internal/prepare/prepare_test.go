package prepare

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/state"
)

const (
	mib = spelling.MiB
	gib = spelling.GiB
)

type rig struct {
	*devicetest.Machine
	t     *testing.T
	store state.Store
}

func newRig(t *testing.T, pfs int, nodeBytes ...int64) rig {
	store, err := state.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := rig{devicetest.New(nodeBytes...), t, store}
	for i := range pfs {
		r.AddPF(fmt.Sprint("eth", i+1), 7, 0)
	}
	return r
}

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) inventory() state.Inventory {
	reader := r.store.InventoryReader()
	defer reader.Close()
	inventory, err := reader.Next()
	r.must(err)
	return *inventory
}

// apply prepares the node, and expects its pools as "name:usable VFs", and these words in its problems.
func (r rig) apply(toml, wantPools string, wantProblems ...string) {
	r.t.Helper()
	c, err := config.Parse("node.toml", []byte(toml))
	r.must(err)
	r.must(Node{Host: r.Host(), Store: r.store, Config: c}.All(r.t.Context()))
	inventory := r.inventory()
	var pools []string
	for _, pool := range inventory.Pools {
		usable := slices.DeleteFunc(pool.VFs, func(vf device.VF) bool {
			return vf.Fault != "" || !vf.IsMediated() && r.Host().Function(vf).Check() != nil
		})
		pools = append(pools, fmt.Sprintf("%s:%d", pool.Name, len(usable)))
	}
	if got := strings.Join(pools, " "); got != wantPools {
		r.t.Errorf("pools are %q, want %q", got, wantPools)
	}
	problems := strings.Join(slices.Concat(inventory.PoolProblems, inventory.MemoryProblems), "\n")
	if len(wantProblems) == 0 && problems != "" {
		r.t.Errorf("unexpected problems: %s", problems)
	}
	for _, want := range wantProblems {
		if !strings.Contains(problems, want) {
			r.t.Errorf("problems are %q, want %q", problems, want)
		}
	}
}

func (r rig) expectHugePages(want ...int64) {
	r.t.Helper()
	for i, pool := range r.Host().HugePages() {
		if pool.Total != want[i] {
			r.t.Errorf("node %d has %d MiB of huge pages, want %d", i, pool.Total/mib, want[i]/mib)
		}
	}
}

func (r rig) expectWaiting(pools, memory bool) {
	r.t.Helper()
	if got := r.inventory(); got.PoolsWait != pools || got.MemoryWaits != memory {
		r.t.Errorf("pools wait for a reboot: %t, and memory: %t", got.PoolsWait, got.MemoryWaits)
	}
}

var podSettings = nodeapi.Settings{VLAN: 5, AllowSpoofing: true}

const threeVFs = "[[pool]]\nname = 'front'\npf = 'eth1'\nvfs = 3\n"

func TestWithNoConfigurationEachPFGetsAllItsVFsAndNoHostDriverTouchesThem(t *testing.T) {
	r := newRig(t, 2, 5800*mib)
	r.Set("/sys/bus/pci/devices/0000:99:00.0/sriov_totalvfs", "4")
	r.Set("/sys/bus/pci/devices/0000:99:00.0/class", "0x030000")
	r.apply("", "eth1:7 eth2:7")
	if writes := strings.Join(r.Writes(), "\n"); strings.Contains(writes, "unbind") {
		t.Errorf("a host driver took a VF:\n%s", writes)
	}
	if got := r.Host().HugePages()[0].Total; got < 7*512*mib {
		t.Errorf("%d MiB of huge pages on a 6 GiB node do not fit 7 guests of 512 MiB", got/mib)
	}
}

func TestASecondRunChangesNothing(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.apply("", "eth1:7")
	r.must(r.Host().Function(r.inventory().Pools[0].VFs[0]).Configure(podSettings))
	r.Writes()
	r.apply("", "eth1:7")
	if writes := r.Writes(); !slices.Equal(writes, []string{"/sys/kernel/mm/fastiovd/paused=0"}) {
		t.Errorf("it wrote %q", writes)
	}
	if r.Settings(1, 0).Vlan != podSettings.VLAN {
		t.Error("it reset a pod's VF")
	}
}

func TestIdleResetsFollowTheirSwitch(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	for _, step := range [][2]string{{"", "1"}, {"[fast_path]\nidle_reset = false", "0"}} {
		r.apply(step[0], "eth1:7")
		if got, _ := r.Read("/sys/bus/pci/devices/" + devicetest.VF(1, 6) + "/reset_when_idle"); got != step[1] {
			t.Errorf("with %q, reset_when_idle is %q", step[0], got)
		}
	}
}

func TestPFsAreSetUpSideBySide(t *testing.T) {
	r := newRig(t, 3, 6*gib)
	var arrived sync.WaitGroup
	arrived.Add(3)
	r.BeforeWrite = func(path, _ string) error {
		if strings.HasSuffix(path, "sriov_numvfs") {
			arrived.Done()
			arrived.Wait()
		}
		return nil
	}
	r.apply("", "eth1:7 eth2:7 eth3:7")
}

func TestVFsThatAnotherToolMadeAreTakenOverWithDefaultSettings(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.must(r.Write("/sys/bus/pci/devices/0000:01:00.0/sriov_numvfs", "7"))
	r.must(r.Host().Function(device.VF{PF: "0000:01:00.0", Index: 2}).Configure(podSettings))
	r.apply("", "eth1:7")
	if got := r.Settings(1, 2); !got.Spoofchk || got.Vlan != 0 {
		t.Errorf("the VF kept %+v", got)
	}
}

func TestAChangedConfigurationResizesOnePoolAndRemovesTheOther(t *testing.T) {
	r := newRig(t, 2, 6*gib)
	r.apply("", "eth1:7 eth2:7")
	r.BeforeWrite = func(path, _ string) error {
		if strings.HasSuffix(path, "01:00.0/sriov_numvfs") && len(r.inventory().Pools[0].VFs) > 0 {
			t.Error("VFs are destroyed while the daemon can still lease them")
		}
		return nil
	}
	r.apply(threeVFs, "front:3")
	if left := r.Host().PFs()[1].NumVFs; left != 0 {
		t.Errorf("the PF with no pool keeps %d VFs", left)
	}
}

func TestAMistypedPFRemovesNoPoolButOneThatHasMoved(t *testing.T) {
	r := newRig(t, 2, 6*gib)
	r.apply(threeVFs, "front:3")
	r.apply("pool = [{name='front', pf='eth9'}]", "front:3", `pf = "eth9"`, "it stays on eth1")
	r.apply("pool = [{name='front', pf='eth2'}, {pf='eth9'}]", "front:7", `pf = "eth9"`)
}

func TestVFsInUseAreNeverRecreated(t *testing.T) {
	r := newRig(t, 2, 6*gib)
	r.apply("", "eth1:7 eth2:7")
	r.must(r.store.Leases.Put("lease", state.Lease{VF: r.inventory().Pools[0].VFs[6]}))
	r.Hold(devicetest.VF(2, 4), true)
	r.apply(threeVFs, "front:7 eth2:0", "0000:01:00.0 keeps its 7 VFs", "0000:02:00.0 keeps its 7 VFs")
	r.expectWaiting(true, false)
	r.must(r.store.Leases.Remove("lease"))
	r.Hold(devicetest.VF(2, 4), false)
	r.apply(threeVFs, "front:3")
	r.expectWaiting(false, false)
	if left := r.Host().PFs()[1].NumVFs; left != 0 {
		t.Errorf("the PF with no pool still has %d VFs", left)
	}
}

func TestAPoolThatAsksTooMuchGetsWhatThereIs(t *testing.T) {
	r := newRig(t, 2, 6*gib)
	r.BeforeWrite = func(path, _ string) error {
		if strings.HasSuffix(path, "02:00.0/sriov_numvfs") {
			return syscall.ENOMEM
		}
		return nil
	}
	r.apply("pool = [{pf='eth1', vfs=64}, {pf='eth2'}, {pf='eth9'}, {pf='01:00.0'}]", "eth1:7 eth2:0",
		"accepted: 1 to 7", "Above 4G Decoding", `pf = "eth9" in /etc/fastiov/node.toml is no SR-IOV PF of this node; accepted: eth1 (0000:01:00.0), eth2`,
		"already has the pool eth1")
}

func TestAPFThatAppearsMeanwhileGetsItsPool(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.BeforeWrite = func(path, _ string) error {
		if strings.HasSuffix(path, "01:00.0/sriov_numvfs") {
			r.AddPF("late", 2, 0)
		}
		return nil
	}
	r.apply("", "eth1:7 late:2")
}

func TestPassthroughIsRefusedWithoutIsolation(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.Set("/proc/interrupts", "9: 0 IO-APIC 9-fasteoi acpi")
	r.apply("", "", "Interrupt Remapping")
	r.Remove("/sys/class/iommu")
	r.apply("", "", "there is no IOMMU", "VT-d")
	newRig(t, 0, 6*gib).apply("", "", "no network adapter offers SR-IOV")

	r = newRig(t, 1, 6*gib)
	r.Set("/sys/kernel/iommu_groups/1003/devices/0000:00:1f.0", "")
	r.apply("", "eth1:6")
	if fault := r.inventory().Pools[0].VFs[3].Fault; !strings.Contains(fault, "shares IOMMU group 1003") {
		t.Errorf("the fault is %q", fault)
	}
}

func TestHugePagesAreSpreadByNodeSizeAndShortfallsAreReported(t *testing.T) {
	r := newRig(t, 1, 4*gib, 0, 12*gib)
	r.apply("memory.huge_pages = '50%'", "eth1:7")
	r.expectHugePages(2*gib, 0, 6*gib)
	r.apply("memory.huge_pages = '1TiB'", "eth1:7", "the host keeps 512 MiB")
	r.expectHugePages(4*gib-128*mib, 0, 12*gib-384*mib)
	r.expectWaiting(false, false)
	r.Fragment(2, 512)
	r.apply("memory.huge_pages = '8GiB'", "eth1:7", "NUMA node 2 gave 1 GiB of huge pages, of the 6 GiB")
	r.expectWaiting(false, true)
}

func TestSignalsDoNotLeaveThePoolShort(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.Interrupt(0, 149)
	r.apply("memory.huge_pages = '2GiB'", "eth1:7")
	r.expectHugePages(2 * gib)
}

func TestHugePagesThatPodsHaveBookedAreKept(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.must(r.store.Guests.Put("pod", state.Guest{MemoryBytes: 2 * gib}))
	r.apply("memory.huge_pages = '1GiB'", "eth1:7", "keeps 2 GiB of huge pages for its pods")
	r.expectWaiting(false, true)
	r.expectHugePages(2 * gib)
}

func TestWithoutDecoupledZeroingFastiovdIsPausedAndThenForgets(t *testing.T) {
	r := newRig(t, 1, 6*gib)
	r.apply("fast_path.decoupled_zeroing = false", "eth1:7")
	if writes := r.Writes()[:2]; !slices.Equal(writes, []string{"/sys/kernel/mm/fastiovd/paused=1", "/sys/kernel/mm/fastiovd/forget=1"}) {
		t.Errorf("it began with %q", writes)
	}
}

func TestAPFWithMoreVFsThanNetlinkCanReportGetsAPoolOfFewer(t *testing.T) {
	r := newRig(t, 0, 8*gib)
	r.AddPF("eth1", 512, 0)
	r.apply("", "eth1:300")
}
