//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	"fastiov/lab/node"
)

const (
	marker = "the-last-tenants-secret"
	// The pool holds one guest, so each guest gets the very pages of the one before.
	tenantMiB = 64
)

var poolOfOne = node.Settings{HugePages: "64MiB"}

// hasMarker searches a guest's RAM, which is all that its CPU, its VF and its host processes can reach.
// It looks from the host, since the guest's kernel would clear a page before a workload saw it.
// The pages that nothing has touched yet are brought in first.
func hasMarker(t *testing.T, sandboxID string) bool {
	const search = `cd /proc/%d/fd; ram=$(find . -lname '/memfd:guest*' -print -quit); [ $(stat -Lc %%s $ram) = %d ]
		fallocate -l $(stat -Lc %%s $ram) $ram
		if grep -qazF %s $ram; then echo found; else [ $? = 1 ]; fi`
	guest := guestOf(t, sandboxID)
	return sh(t, search, guest.VMMPID, guest.MemoryBytes, marker) == "found"
}

func leaveSecrets(t *testing.T) {
	fill := "yes " + marker + " | head -c 1m >/dev/shm/seed; for i in $(seq 20); do cp /dev/shm/seed /dev/shm/$i || exit; done; echo filled"
	if !hasMarker(t, startPods(t, 1, tenantMiB, fill)[0].SandboxID) {
		t.Fatal("the marker is not even in the memory of the pod that wrote it")
	}
	must(t, host.RemovePods(bounded(t)))
}

func nextPodFindsSecrets(t *testing.T) bool {
	must(t, host.WaitIdle(bounded(t)))
	return hasMarker(t, startPods(t, 1, tenantMiB, node.PingPeer)[0].SandboxID)
}

func TestTheNextPodFindsNoMarkerInPagesZeroedInIdleTime(t *testing.T) {
	freshNode(t, poolOfOne)
	leaveSecrets(t)
	expectEqual(t, "leak", nextPodFindsSecrets(t), false)
}

func TestTheNextPodFindsNoMarkerInPagesThatWereStillDirty(t *testing.T) {
	freshNode(t, poolOfOne)
	stopZeroing(t)
	leaveSecrets(t)
	expectEqual(t, "leak", nextPodFindsSecrets(t), false)
}

func TestControlTheNextPodFindsTheMarkerIfZeroingIsSkipped(t *testing.T) {
	freshNode(t, poolOfOne)
	stopZeroing(t)
	leaveSecrets(t)
	skipZeroing(t)
	expectEqual(t, "leak", nextPodFindsSecrets(t), true)
}

// skipZeroing is the control: until the test ends, a dirty page is handed out as it is.
func skipZeroing(t *testing.T) {
	sh(t, "insmod /usr/lib/fastiov-lab/skip_zeroing.ko")
	t.Cleanup(func() { sh(t, "rmmod skip_zeroing") })
}

// expectNoLeak runs a check with fastiovd paused, and again as a control that must find a leak.
func expectNoLeak(t *testing.T, settings node.Settings, leaks func(t *testing.T) bool) {
	t.Run("on dirty pages", func(t *testing.T) {
		freshNode(t, settings)
		needTemplate(t, tenantMiB)
		stopZeroing(t)
		expectEqual(t, "leak", leaks(t), false)
	})
	t.Run("control", func(t *testing.T) {
		// A template leaves its zeroes out, and its copy would not survive the marker in their place.
		settings.NoTemplates = true
		freshNode(t, settings)
		stopZeroing(t)
		skipZeroing(t)
		expectEqual(t, "leak", leaks(t), true)
	})
}

func TestAStartWhoseQEMUIsKilledAtAnyStageIsReportedAndLeavesTheNextPodNoMarker(t *testing.T) {
	leaksAfter := func(stages string) func(*testing.T) bool {
		return func(t *testing.T) bool {
			leaks := map[bool][]string{}
			for stage := range strings.FieldsSeq(stages) {
				if stage == "template" && current.NoTemplates {
					continue
				}
				sh(t, "labtool mark %s; labtool fault %s qemu", marker, stage)
				found := nextPodFindsSecrets(t)
				leaks[found] = append(leaks[found], stage)
				must(t, errors.Join(host.RemovePods(bounded(t)), host.WaitIdle(bounded(t))))
			}
			if len(leaks) != 1 {
				t.Errorf("the marker is found after %s, and not after %s", leaks[true], leaks[false])
			}
			return leaks[true] != nil
		}
	}
	expectNoLeak(t, poolOfOne, leaksAfter("template vmm boot setup vf-driver network create start"))
	t.Run("with a whole map", func(t *testing.T) {
		expectNoLeak(t, node.Settings{HugePages: poolOfOne.HugePages, WholeMap: true}, leaksAfter("dma-map"))
	})
}

func TestAPodFindsNoMarkerInAPoolThatIsResizedWhileItStarts(t *testing.T) {
	leaks := func(t *testing.T) bool {
		sh(t, `labtool mark %s; systemd-run --quiet --collect --unit resize \
			sh -c 'while sleep 0.2; do echo 32 >/proc/sys/vm/nr_hugepages; echo 64 >/proc/sys/vm/nr_hugepages; done'`, marker)
		defer sh(t, "systemctl stop resize; labtool remove; echo 64 >/proc/sys/vm/nr_hugepages")
		return hasMarker(t, startPods(t, 1, tenantMiB, node.PingPeer)[0].SandboxID)
	}
	poolOfTwo := node.Settings{HugePages: "128MiB"}
	t.Run("while fastiovd works", func(t *testing.T) {
		freshNode(t, poolOfTwo)
		expectEqual(t, "leak", leaks(t), false)
	})
	expectNoLeak(t, poolOfTwo, leaks)
}

func TestFastiovdSelftest(t *testing.T) {
	current = node.Settings{}
	output, err := host.Run(bounded(t), "fastiovd-selftest", nil)
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); words[0] == "ok" || words[0] == "not" {
			t.Run(words[len(words)-1], func(t *testing.T) { expectEqual(t, output, words[0], "ok") })
		}
	}
	must(t, err)
}
