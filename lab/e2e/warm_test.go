//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// warmNode has a pool of so many guests of 64 MiB. In the end it has none, and must be as it was before.
func warmNode(t *testing.T, guests int, more string) {
	freshNode(t, usual)
	configureWarm(t, fmt.Sprintf("min_guests = %d\nmax_guests = %[1]d\nmemory = '64MiB'\nmax_memory = '512MiB'\n%s", guests, more))
	awaitWarm(t, guests)
	awaitTemplates(t)
}

func configureWarm(t *testing.T, table string) {
	settings := usual
	settings.Warm = table
	must(t, host.Apply(bounded(t), settings))
	t.Cleanup(func() {
		must(t, host.RemovePods(bounded(t)))
		must(t, host.Apply(bounded(t), usual))
	})
}

// awaitWarm returns the pids of all QEMUs, once the pool is full.
func awaitWarm(t *testing.T, guests int) []string {
	t.Helper()
	eventually(t, fmt.Sprintf("%d guests are ready", guests), "fastiovctl check || true")
	return strings.Fields(sh(t, "pidof qemu"))
}

func sized(memoryMiB, cpus int) object {
	resources := object{"memory_limit_in_bytes": memoryMiB << 20, "cpu_quota": 100_000 * cpus}
	return object{"linux": object{"resources": resources, "security_context": object{"privileged": true}}}
}

func TestAPodClaimsAWarmGuest(t *testing.T) {
	warmNode(t, 2, "spare_link = true")
	// claiming runs a subtest on a full pool. wasWarm says whether a pod's QEMU is older than the pod.
	claiming := func(name string, test func(t *testing.T, wasWarm func(sandboxID string) bool)) {
		t.Run(name, func(t *testing.T) {
			older := awaitWarm(t, 2)
			t.Cleanup(func() { must(t, host.RemovePods(bounded(t))) })
			test(t, func(sandboxID string) bool {
				guest := guestOf(t, sandboxID)
				expectEqual(t, "what fastiovctl says", guest.Warm, slices.Contains(older, strconv.Itoa(guest.VMMPID)))
				return guest.Warm
			})
		})
	}
	claiming("which takes its size, cgroup, clock and address", func(t *testing.T, wasWarm func(string) bool) {
		sh(t, "date --set '+1 hour'")
		defer sh(t, "date --set '-1 hour'")
		pod := runPod(t, sized(400, 2))
		expectEqual(t, "warm", wasWarm(pod.id), true)
		// With the first 64 MiB taken, packets lie in the memory that was added.
		container := pod.run(t, "mkdir /m; mount -t tmpfs -o size=1g m /m; head -c 200m /dev/zero >/m/fill && echo filled; exec sleep inf", sized(400, 2))
		eventually(t, "filled", "crictl logs %s 2>&1", container)
		expectEqual(t, "vCPUs and interfaces", execIn(t, container, "echo $(nproc; ls /sys/class/net)"), "2 eth0 lo")
		expectEqual(t, "routes of the trial link", execIn(t, container, "ip route show table all | grep -c 192.0.2 || true"), "0")
		expectText(t, execIn(t, container, "ping -c 5 -i 0.1 -s 60000 -W 60 "+node.Peer.String()), "bytes from")
		within := func(what, script string, least, most int) {
			if value, _ := strconv.Atoi(execIn(t, container, script)); value < least || value > most {
				t.Errorf("%s: %d, and not from %d to %d", what, value, least, most)
			}
		}
		within("MiB of memory", "awk '/MemTotal/ {print int($2/1024)}' /proc/meminfo", 370, 400)
		within("threads", "cat /proc/sys/kernel/threads-max", 2000, 4000)
		within("a user's processes", "ulimit -u", 1000, 2000)
		within("orphaned connections", "cat /proc/sys/net/ipv4/tcp_max_orphans", 1024, 4096)
		now := number(t, "date +%%s")
		within("the time", "date +%s", now-1, now+600)
		guest := guestOf(t, pod.id)
		expectText(t, sh(t, "cat /proc/{%d,%d}/cgroup | uniq", guest.VMMPID, fileServerOf(t, pod.id)), "0::/fastiov/fastiov-"+pod.id)
		expectEqual(t, "QEMU's capabilities", statusOf(t, guest.VMMPID, "CapBnd"), strings.Repeat("0", 16))
		mac := execIn(t, container, "cat /sys/class/net/eth0/address")
		expectText(t, sh(t, "fastiovctl vfs | grep 'in use'"), mac)
		expectText(t, sh(t, "cat /var/lib/cni/results/fastiov-%s-eth0; ip -n $(ls /run/netns) link show eth0 | grep -c %s", pod.id, mac), mac)

		sh(t, "systemctl restart fastiov-pools fastiov-node")
		expectText(t, execIn(t, container, node.PingPeer), "bytes from")
	})
	claiming("once, and each draws its own random numbers", func(t *testing.T, wasWarm func(string) bool) {
		pods := startPods(t, 3, 64, node.PingPeer+" >/dev/null && cat /proc/sys/kernel/random/uuid")
		var warm []string
		for _, pod := range pods {
			if wasWarm(pod.SandboxID) {
				warm = append(warm, pod.Line)
			}
		}
		if len(warm) != 2 || warm[0] == warm[1] {
			t.Errorf("the warm pods drew %q", warm)
		}
	})
	claiming("and starts its driver again for another MAC and VLAN", func(t *testing.T, wasWarm func(string) bool) {
		const mac = "02:00:00:00:00:4e"
		joinVLAN(t, "tagged", 78)
		peer(t, "ip", "address", "add", "192.0.2.1/24", "dev", "tagged")
		useNetwork(t, object{"mac": mac, "vlan": 78, "ipam": object{"type": "static", "addresses": []object{{"address": "192.0.2.7/24"}}}})
		pod := startPods(t, 1, 64, "ping -c 1 -W 120 192.0.2.1 >/dev/null && cat /sys/class/net/eth0/address")[0]
		expectEqual(t, "warm, and its MAC", fmt.Sprint(wasWarm(pod.SandboxID), " ", pod.Line), "true "+mac)
		must(t, host.RemovePods(bounded(t)))
		eventually(t, "warm/78", "fastiovctl vfs | awk '{print $2 \"/\" $8}'")
		// Which makes the pool forget that VLAN.
		sh(t, "systemctl restart fastiov-pools fastiov-node")
	})
	claiming("with the VF that is chosen for it, beside another plugin's link", func(t *testing.T, wasWarm func(string) bool) {
		useNetwork(t, object{"deviceID": sh(t, "fastiovctl vfs | awk '$2 == \"warm\" {last = $1} END {print last}'")})
		useFirstNetwork(t, pointToPoint, 2)
		pod := startPods(t, 1, 64, node.PingPeer+" >/dev/null && ping -c 1 -W 120 10.86.0.1 >/dev/null && echo $(ls /sys/class/net)")[0]
		expectEqual(t, "warm, and its interfaces", fmt.Sprint(wasWarm(pod.SandboxID), " ", pod.Line), "true eth0 eth1 lo")
	})
	claiming("or starts cold, with all the pool's memory", func(t *testing.T, wasWarm func(string) bool) {
		expectEqual(t, "warm", wasWarm(startPods(t, 1, 1024, node.PingPeer)[0].SandboxID), false)
		expectText(t, sh(t, "fastiovctl status"), "0 ready and 0 booting")
	})
	claiming("that has replaced one that died", func(t *testing.T, _ func(string) bool) {
		dead := sh(t, "pidof qemu")
		sh(t, "kill -KILL %s; for pid in %[1]s; do tail --pid $pid -s 0.1 -f /dev/null; done", dead)
		eventually(t, "2", "pidof qemu | wc -w || true")
		awaitWarm(t, 2)
		expectEqual(t, "warm", guestOf(t, startPods(t, 1, 64, node.PingPeer)[0].SandboxID).Warm, true)
	})
	for _, fault := range []string{"cni caller", "cni daemon", "admit caller", "admit shim", "claim qemu", "claim virtiofsd", "network shim"} {
		claiming("and is struck: "+fault, func(t *testing.T, _ func(string) bool) { t.Log(sh(t, "labtool fault %s", fault)) })
	}
}

func TestTheWarmPoolFollowsDemand(t *testing.T) {
	const pool = `fastiovctl status --json | grep -E '"(ready|booting|wanted)"' | xargs`
	const empty = "ready: 0, booting: 0, wanted: 0,"
	freshNode(t, usual)
	configureWarm(t, "max_guests = 5\nmemory = '64MiB'\nkeep = '1h'")
	expectEqual(t, "before any pod", sh(t, pool), empty)
	// The second burst must not be added to the first.
	for burst := range 2 {
		startPods(t, 2, 64, node.PingPeer)
		must(t, host.RemovePods(bounded(t)))
		eventually(t, "ready: 4, booting: 0,", pool)
		now, err := host.WarmPool(bounded(t))
		must(t, err)
		expectEqual(t, "guests wanted, and pods served", fmt.Sprint(now.Wanted, now.Hits), fmt.Sprint(4, 2*burst))
	}
	configureWarm(t, "max_guests = 5\nmemory = '64MiB'\nkeep = '20s'")
	startPods(t, 1, 64, node.PingPeer)
	must(t, host.RemovePods(bounded(t)))
	eventually(t, empty, pool)
}

func TestAWarmGuestGrowsIntoZeroedPagesAndNoFurther(t *testing.T) {
	warmNode(t, 1, "max_vcpus = 1")
	// A guest that booted from marked pages would not survive.
	const refill = "systemctl kill --kill-whom main --signal %s fastiov-warm"
	leaks := func(t *testing.T) bool {
		sh(t, refill, "STOP")
		t.Cleanup(func() { sh(t, refill, "CONT") })
		stopZeroing(t)
		if strings.HasSuffix(t.Name(), "control") {
			skipZeroing(t)
		}
		before := sh(t, "fastiovctl status | grep -o '[0-9]* of [0-9]* pods that fit'")
		samples := snoop(t, "vf", sized(128, 1))
		if after := sh(t, "fastiovctl status | grep -o '[0-9]* of [0-9]* pods that fit'"); after[0] == before[0] {
			t.Errorf("the pod was not warm: %s", after)
		}
		return strings.Contains(samples, marker)
	}
	t.Run("its VF sends no marker", func(t *testing.T) { expectEqual(t, "leak", leaks(t), false) })
	awaitWarm(t, 1)
	t.Run("control", func(t *testing.T) { expectEqual(t, "leak", leaks(t), true) })
	awaitWarm(t, 1)
	t.Run("its processes are found in the memory that it has gained", func(t *testing.T) {
		pod := runPod(t, sized(256, 1))
		// The kernel takes their tasks from the highest memory.
		pod.run(t, "for i in $(seq 40); do sleep inf & done; exec tail -f /dev/null", sized(256, 1))
		eventually(t, "tail", "fastiovctl inspect %s || true", pod.id)
		expectEqual(t, "those that sleep", number(t, "fastiovctl inspect %s | grep -c sleep", pod.id), 40)
		expectEqual(t, "it was warm", guestOf(t, pod.id).Warm, true)
	})
	awaitWarm(t, 1)
	t.Run("it can't touch what it was not granted", func(t *testing.T) {
		pod := runPod(t, sized(128, 1))
		const spareMemory, far = 4 << 30, 256 << 20
		outputOf(t, pod.run(t, fmt.Sprint("insmod /modules/overreach.ko address=", spareMemory+far), sized(128, 1), withGuestModules))
		const readSpare = `cd /proc/%d/fd; for file in $(find . -lname '/memfd:guest*'); do [ $(stat -Lc %%s $file) -gt %d ] && break; done
			od -An -td4 -j %[2]d -N4 $file`
		expectEqual(t, "the word that it wrote", number(t, readSpare, guestOf(t, pod.id).VMMPID, far), 0)
	})
}
