//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

const hugePagesPerMiB = 0.5

// trace returns the names of the kernel events, in order, that work causes.
// A probe is a line for kprobe_events; any other event is "group/name filter".
func trace(t *testing.T, work func(), events ...string) []string {
	t.Helper()
	const reset = "cd /sys/kernel/tracing; : >set_event; : >kprobe_events; : >trace"
	script := reset
	for _, event := range events {
		if name, filter, _ := strings.Cut(event, " "); strings.Contains(name, ":") {
			script += "\necho " + node.Quote(event) + " >>kprobe_events; echo 1 >events/kprobes/enable"
		} else {
			script += "\necho " + node.Quote(filter) + " >events/" + name + "/filter; echo 1 >events/" + name + "/enable"
		}
	}
	sh(t, "%s", script)
	defer sh(t, reset)
	work()
	return strings.Fields(sh(t, `sed -nE 's/.* [0-9]+\.[0-9]+: ([a-z_]+):.*/\1/p' /sys/kernel/tracing/trace`))
}

func stagesOf(t *testing.T, sample burst.Sample) map[string]node.Stage {
	t.Helper()
	timelines, err := node.Decode[[]node.Timeline](bounded(t), host, "fastiovctl timeline --json "+sample.SandboxID, nil)
	must(t, err)
	stages := map[string]node.Stage{}
	for _, stage := range timelines[0].Stages {
		stages[stage.Name] = stage
	}
	return stages
}

// expectOrder takes moments of the timeline, which must all have happened, and in this order.
func expectOrder(t *testing.T, story string, moments ...int64) {
	t.Helper()
	if slices.Contains(moments, 0) || !slices.IsSorted(moments) {
		t.Errorf("not so: %s: %v", story, moments)
	}
}

type zeroing struct{ onDemand, skipped int }

func zeroingDuring(t *testing.T, work func()) zeroing {
	read := func() zeroing {
		const count = "cat /sys/kernel/mm/fastiovd/node0/%s"
		return zeroing{number(t, count, "zeroed_on_demand"), number(t, count, "clears_skipped")}
	}
	before := read()
	work()
	after := read()
	return zeroing{after.onDemand - before.onDemand, after.skipped - before.skipped}
}

// stopZeroing leaves the pool as a node with no idle time would have it.
func stopZeroing(t *testing.T) {
	sh(t, "cd /sys/kernel/mm/fastiovd; echo 1 >paused; echo 1 >forget")
	t.Cleanup(func() { sh(t, "echo 0 >/sys/kernel/mm/fastiovd/paused") })
}

// start is what the kernel saw of one pod's start.
type start struct {
	events    []string
	zeroing   zeroing
	pinnedKiB int
	stages    map[string]node.Stage
}

func observeStart(t *testing.T, memoryMiB int) (s start) {
	// Or the template's guest would be in the trace too.
	needTemplate(t, memoryMiB)
	var sample burst.Sample
	s.zeroing = zeroingDuring(t, func() {
		s.events = trace(t, func() { sample = startPods(t, 1, memoryMiB, node.PingPeer)[0] },
			// The guest's RAM is huge pages below 2 GiB.
			"p:run kvm_arch_vcpu_ioctl_run", "iommu/map iova < 0x80000000 && size >= 0x200000")
	})
	s.pinnedKiB, s.stages = pinnedKiB(t, sample), stagesOf(t, sample)
	return s
}

func pinnedKiB(t *testing.T, sample burst.Sample) int {
	return number(t, "sed -n 's/^VmLck:\\s*\\([0-9]*\\).*/\\1/p' /proc/%d/status", guestOf(t, sample.SandboxID).VMMPID)
}

func (s start) guestRanBeforeMap(t *testing.T) bool {
	ran, mapped := slices.Index(s.events, "run"), slices.Index(s.events, "map")
	if ran < 0 || mapped < 0 {
		t.Fatalf("the trace lacks the guest or its map: %v", s.events)
	}
	return ran < mapped
}

func (s start) pinnedTheImage(t *testing.T, memoryMiB int) bool {
	beyondRAM := s.pinnedKiB - memoryMiB<<10
	if beyondRAM < -1<<10 {
		t.Errorf("only %d KiB are pinned", s.pinnedKiB)
	}
	return beyondRAM > number(t, "stat -c %%s /usr/lib/fastiov/guest/root.erofs")>>11
}

func TestWithDirtyPagesAStartZeroesAndPinsOnlyWhatItUses(t *testing.T) {
	freshNode(t, usual)
	stopZeroing(t)
	s := observeStart(t, 512)
	if s.zeroing.skipped != 0 || s.zeroing.onDemand == 0 || s.zeroing.onDemand > 128*hugePagesPerMiB || s.pinnedKiB > 32<<10 {
		t.Errorf("of 512 MiB, %+v pages were zeroed and %d KiB pinned", s.zeroing, s.pinnedKiB)
	}
	expectEqual(t, "the guest ran before its memory was mapped", s.guestRanBeforeMap(t), true)
}

func TestPagesThatAVFFirstUsesLongAfterTheStartAreMappedInTime(t *testing.T) {
	freshNode(t, usual)
	// The server hands the file's own pages to the VF.
	pod := startPods(t, 1, 256, "cd /dev/shm; head -c 1m /dev/urandom >seed; for i in $(seq 16); do cat seed; done >file; httpd -p 80; md5sum <file")[0]
	before := pinnedKiB(t, pod)
	expectEqual(t, "the file's digest", strings.TrimSpace(peer(t, "sh", "-c", "busybox wget -qO- http://"+pod.IP+"/file | md5sum")), pod.Line)
	if more := pinnedKiB(t, pod) - before; more < 8<<10 {
		t.Errorf("only %d KiB more were mapped", more)
	}
	expectEqual(t, "IOMMU faults", sh(t, "dmesg | grep 'DMAR.*fault addr' || true"), "")
}

func TestAWholeMapOfCleanPagesZeroesNothingAndPinsOnlyRAM(t *testing.T) {
	freshNode(t, node.Settings{WholeMap: true})
	must(t, host.WaitIdle(bounded(t)))
	s := observeStart(t, 128)
	expectEqual(t, "pages", s.zeroing, zeroing{skipped: 128 * hugePagesPerMiB})
	expectEqual(t, "the image is pinned", s.pinnedTheImage(t, 128), false)
}

func TestForAWholeMapOfDirtyPagesOnlyTheDriverWaits(t *testing.T) {
	freshNode(t, node.Settings{WholeMap: true})
	stopZeroing(t)
	s := observeStart(t, 512)
	expectEqual(t, "pages", s.zeroing, zeroing{onDemand: 512 * hugePagesPerMiB})
	expectEqual(t, "the guest ran before its memory was mapped", s.guestRanBeforeMap(t), true)
	at := s.stages
	expectOrder(t, "QEMU starts during the fill", at["vmm"].Start, at["fill"].End)
	expectOrder(t, "the driver waits for the map, and that for the fill", at["fill"].End, at["dma-map"].Start, at["dma-map"].End, at["vf-driver"].Start)
}

func TestAContainerIsCreatedWhileTheNetworkIsLateAndRunsOnlyOnceItWorks(t *testing.T) {
	// A boot leaves the time to step in.
	freshNode(t, node.Settings{NoTemplates: true})
	startUnplugged(t)
	eventually(t, `"create"`, "fastiovctl timeline --json")

	must(t, lab.SetLink(bounded(t), 0, true))
	eventually(t, `"line":"ran"`, "cat /tmp/late.json")
	eventually(t, `"network"`, "fastiovctl timeline --json")
	at := stagesOf(t, burst.Sample{SandboxID: sh(t, "crictl pods -q")})
	expectOrder(t, "sandbox, container, network, workload", at["sandbox"].End, at["create"].End, at["network"].End, at["start"].Start)
}

func TestWithoutSTheImageIsPinnedToo(t *testing.T) {
	freshNode(t, node.Settings{MapImage: true, WholeMap: true})
	expectEqual(t, "the image is pinned", observeStart(t, 64).pinnedTheImage(t, 64), true)
}

func TestWithoutDAllPagesAreZeroedAndMappedBeforeTheGuestRuns(t *testing.T) {
	freshNode(t, node.Settings{EagerZeroing: true})
	s := observeStart(t, 64)
	expectEqual(t, "pages", s.zeroing, zeroing{onDemand: 64 * hugePagesPerMiB})
	expectEqual(t, "the guest ran before its memory was mapped", s.guestRanBeforeMap(t), false)
}

func TestWithoutANothingIsSetUpUntilTheNetworkWorks(t *testing.T) {
	freshNode(t, node.Settings{SynchronousDriver: true})
	at := stagesOf(t, startPods(t, 1, 64, node.PingPeer)[0])
	expectOrder(t, "one after the other", at["network"].End, at["setup"].Start, at["sandbox"].End, at["create"].Start)
}

func TestNoGoMonitorPollsDuringAStart(t *testing.T) {
	freshNode(t, usual)
	trace(t, func() {
		startPods(t, 1, 64, node.PingPeer)
		const sleepers = `sed -nE 's/^ *(containerd|containerd-shim|fastiov|fastiov-node)-[0-9]+ .* ns=%d$/\1/p' /sys/kernel/tracing/trace | sort -u`
		expectEqual(t, "those that sleep 20 µs", sh(t, sleepers, 20_000), "")
		expectText(t, sh(t, sleepers, 10_000_000), "containerd")
	}, "p:sleep hrtimer_nanosleep ns=$arg1:u64")
}

func TestKVMSendsAUeventForAGuestOnlyIfToldTo(t *testing.T) {
	freshNode(t, usual)
	needTemplate(t, 64)
	// Of all that QEMU does, only the making of its VM can send one.
	events := []string{"p:uevent kobject_uevent_env", `kprobes/uevent comm == "qemu"`}
	sendsUevent := func() bool {
		return len(trace(t, func() { startPods(t, 1, 64, "echo ready") }, events...)) > 0
	}
	expectEqual(t, "by default", sendsUevent(), false)
	sh(t, "echo 1 >/sys/module/kvm/parameters/vm_uevents")
	defer sh(t, "echo 0 >/sys/module/kvm/parameters/vm_uevents")
	expectEqual(t, "with vm_uevents", sendsUevent(), true)
}

func TestAPodTakesLongTurnsOnlyUntilItsWorkloadRuns(t *testing.T) {
	freshNode(t, usual)
	pod := runPod(t, nil)
	guest := guestOf(t, pod.id)
	const slices = `sed -nE 's/^(se.slice|policy) *: */\1 /p' /proc/{%d,%d}/task/*/sched | sort -u`
	expectEqual(t, "during the start", sh(t, slices, guest.VMMPID, guest.ShimPID), "policy 3\nse.slice 100000000")
	pod.run(t, "exec sleep inf")
	expectEqual(t, "after it", sh(t, slices, guest.VMMPID, guest.ShimPID), sh(t, slices, 1, 1))

	rewriteConfig(t, "[memory]\nhuge_pages = '1GiB'\n[timeouts]\nstart = '10m'\ncall = '5m'\n[fast_path]\nlong_turns = false")
	guest = guestOf(t, runPod(t, nil).id)
	expectEqual(t, "with the switch off", sh(t, slices, guest.VMMPID, guest.ShimPID), sh(t, slices, 1, 1))
}

// mostOpensAtOnce opens all VFs together, and returns how many were ever inside the set's lock.
func mostOpensAtOnce(t *testing.T) (most int) {
	inside := 0
	for _, event := range trace(t, func() { sh(t, "cd /sys/bus/pci/drivers/vfio-pci; labtool open *:*") },
		"p:enter vfio_pci_core_enable", "r:leave vfio_pci_core_enable") {
		if event == "enter" {
			inside++
		} else {
			inside--
		}
		most = max(most, inside)
	}
	return most
}

func TestVFsOpenSideBySide(t *testing.T) {
	// Only an open that resets its VF lasts long enough to meet another.
	freshNode(t, node.Settings{ResetAtOpen: true})
	if most := mostOpensAtOnce(t); most < 2 {
		t.Errorf("at most %d opened at once", most)
	}
}

func TestWithoutLVFsOpenOneAtATime(t *testing.T) {
	freshNode(t, node.Settings{SharedDeviceSet: true, ResetAtOpen: true})
	expectEqual(t, "opens at once", mostOpensAtOnce(t), 1)
}

func TestStatisticsAreFetchedOnlyOnRequestAndThenGiveACPURate(t *testing.T) {
	freshNode(t, usual)
	var pods []burst.Sample
	reads := func(work func()) (count int) {
		trace(t, func() {
			work()
			count = number(t, "grep -c 'containerd-shim.* stat:' /sys/kernel/tracing/trace || true")
		}, "p:stat cpu_stat_show")
		return count
	}
	// The first pod runs for as long as the others take to start.
	expectEqual(t, "reads that nobody asked for", reads(func() { pods = startPods(t, vfsOfOnePF, 64, "echo ready") }), 0)
	if reads(func() { sh(t, "crictl statsp") }) == 0 {
		t.Error("the probe did not see the reads that were asked for")
	}
	expectText(t, sh(t, "for i in 1 2; do crictl stats --output json --id %s; done", pods[0].ContainerID), `"usageNanoCores"`)
}
