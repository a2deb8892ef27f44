//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// statusOf gives a field of /proc/PID/status, once for each value that the process's threads have.
func statusOf(t *testing.T, pid int, field string) string {
	t.Helper()
	return sh(t, "echo $(sed -n 's/^%s://p' /proc/%d/task/*/status | sort -u)", field, pid)
}

func expectOwnNamespaces(t *testing.T, pid int, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		expectEqual(t, "distinct namespaces of kind "+kind, number(t, "readlink /proc/{1,%d}/ns/%s | sort -u | wc -l", pid, kind), 2)
	}
}

// asUserOf begins a command that runs as a process's user, and outside its namespaces.
func asUserOf(t *testing.T, pid int) string {
	return fmt.Sprintf("setpriv --reuid %d --regid %[1]d --clear-groups", number(t, "stat -c %%u /proc/%d", pid))
}

func linkTo(t *testing.T, pid int, target string) string {
	return sh(t, "find /proc/%d/fd -lname '%s' -print -quit", pid, target)
}

func TestAPodsQEMUIsConfinedAndCanOpenNothingOfAnotherPods(t *testing.T) {
	freshNode(t, usual)
	needTemplate(t, 64)
	pods := startPods(t, 2, 64, node.PingPeer)
	qemu, neighbour := guestOf(t, pods[0].SandboxID).VMMPID, guestOf(t, pods[1].SandboxID).VMMPID
	groupOf := func(pod int) string {
		return "/dev/vfio/" + sh(t, "basename $(readlink /sys/bus/pci/devices/%s/iommu_group)", vfOf(t, listVFs(t), pods[pod]).Address)
	}
	user := number(t, "stat -c %%u /proc/%d", qemu)

	t.Run("it has a user of its own, and no privilege", func(t *testing.T) {
		if user < 0x7000_0000 || user == number(t, "stat -c %%u /proc/%d", neighbour) {
			t.Errorf("its user is %d", user)
		}
		ids, none := strings.Repeat(fmt.Sprint(" ", user), 4)[1:], strings.Repeat("0", 16)
		for field, want := range map[string]string{
			"Uid": ids, "Gid": ids, "Groups": "", "CapPrm": none, "CapBnd": none, "CapAmb": none, "NoNewPrivs": "1",
			// The jail's, and QEMU's own.
			"Seccomp_filters": "2",
		} {
			expectEqual(t, field, statusOf(t, qemu, field), want)
		}
		expectOwnNamespaces(t, qemu, "mnt", "net", "ipc", "uts")
		expectEqual(t, "its limit on threads", number(t, "cat /sys/fs/cgroup/fastiov/fastiov-%s/pids.max", pods[0].SandboxID), 1024)
	})

	t.Run("its root has its own VF and no file of the node's", func(t *testing.T) {
		files := sh(t, `cd /proc/%d/root; echo $(find . \( -path ./proc -o -path ./usr/lib/fastiov \) -prune -o ! -type d ! -type l -printf '/%%P\n' | sort)`, qemu)
		expectEqual(t, "files", files, "/dev/kvm /dev/null /dev/urandom "+groupOf(0)+" /dev/vfio/vfio")
		expectEqual(t, "writable mounts", sh(t, "cut -d ' ' -f 5,6 /proc/%d/mountinfo | grep -v ' ro,' || true", qemu), "")
	})

	t.Run("it holds open only what its guest needs", func(t *testing.T) {
		needed := regexp.MustCompile(`^(anon_inode:|pipe:|socket:|/memfd:guest |/usr/lib/fastiov/guest/root.erofs$|/run/fastiov/templates/.*/devices$|/dev/(null|kvm|vhost-vsock|vfio/vfio)$)`)
		open, group := strings.Split(sh(t, "readlink /proc/%d/fd/*", qemu), "\n"), groupOf(0)
		if !slices.Contains(open, group) || slices.ContainsFunc(open, func(file string) bool { return file != group && !needed.MatchString(file) }) {
			t.Errorf("it has %q", open)
		}
	})

	t.Run("its user can't open another pod's memory or device, even outside the jail", func(t *testing.T) {
		asUser := asUserOf(t, qemu)
		sh(t, "%s sh -c ': <>%s'", asUser, linkTo(t, qemu, "/memfd:guest*"))
		for _, path := range []string{
			linkTo(t, neighbour, "/memfd:guest*"), fmt.Sprintf("/proc/%d/mem", neighbour), groupOf(1), fmt.Sprintf("/proc/%d/root%s", neighbour, groupOf(1)),
			linkTo(t, qemu, "*/templates/*"), "/run/fastiov/node.sock",
		} {
			expectText(t, refusal(t, "%s sh -c ': <>%s'", asUser, path), "Permission denied")
		}
	})
}

func TestControlAQEMUWithNoJailCanOpenAnotherPodsMemory(t *testing.T) {
	freshNode(t, node.Settings{Unconfined: true})
	pods := startPods(t, 2, 64, node.PingPeer)
	qemu, neighbour := guestOf(t, pods[0].SandboxID).VMMPID, guestOf(t, pods[1].SandboxID).VMMPID
	sh(t, "%s sh -c ': <>/proc/%d/mem <>%s'", asUserOf(t, qemu), neighbour, linkTo(t, neighbour, "/memfd:guest*"))
	expectEqual(t, "seccomp filters", statusOf(t, qemu, "Seccomp_filters"), "1")
}

// fileServerOf gives the virtiofsd that serves. The other only waits for it.
func fileServerOf(t *testing.T, sandboxID string) int {
	return number(t, "for pid in $(</sys/fs/cgroup/fastiov/fastiov-%s/cgroup.procs); do grep -qE '^NSpid:.*\\s1$' /proc/$pid/status && echo $pid; done; true", sandboxID)
}

func TestAPodsFileServerIsConfinedToItsShare(t *testing.T) {
	freshNode(t, usual)
	pod := startPods(t, 1, 64, "echo ready")[0]
	server := fileServerOf(t, pod.SandboxID)
	expectOwnNamespaces(t, server, "mnt", "net", "pid")
	expectEqual(t, "its root", sh(t, "ls /proc/%d/root", server), pod.ContainerID)
	expectText(t, sh(t, "grep -F /%s/ /proc/%d/mountinfo | cut -d ' ' -f 6", pod.ContainerID, server), "nodev")
	expectEqual(t, "seccomp", statusOf(t, server, "Seccomp"), "2")
	const chownToSetuidAndSetfcap = "00000000800000db"
	expectEqual(t, "capabilities", statusOf(t, server, "CapEff"), chownToSetuidAndSetfcap)
}

// testCoreScheduling needs a node whose cores have two threads.
func testCoreScheduling(t *testing.T) {
	cookies := func() (all []string) {
		for _, pod := range startPods(t, 2, 64, node.PingPeer) {
			guest := guestOf(t, pod.SandboxID)
			all = append(all, sh(t, "labtool cookies %d | sort -u", guest.VMMPID))
			expectEqual(t, "the shim's cookie", sh(t, "labtool cookies %d | sort -u", guest.ShimPID), "0")
		}
		must(t, host.RemovePods(bounded(t)))
		return all
	}
	if on := cookies(); on[0] == on[1] || slices.Contains(on, "0") || strings.Contains(on[0]+on[1], "\n") {
		t.Errorf("each QEMU's threads need one cookie of their own, and have %q", on)
	}
	rewriteConfig(t, "[timeouts]\nstart = '10m'\ncall = '5m'\n[guest]\ncore_scheduling = false")
	expectEqual(t, "the cookies with the switch off", fmt.Sprint(cookies()), "[0 0]")
}
