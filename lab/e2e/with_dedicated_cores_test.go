//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const dedicatedConfig = "memory.huge_pages = '768MiB'\ndedicated.cpus = '%s'\n" + node.LabTimeouts

// dedicatedPod has room for the tools.
func dedicatedPod(t *testing.T) crictlPod {
	t.Helper()
	usePoolOfSocket(t, 1)
	file, script := dedicatedPodScript(t, 1)
	t.Cleanup(func() { must(t, host.RemovePods(bounded(t))) })
	return crictlPod{sh(t, "%s", script), file}
}

func dedicatedPodScript(t *testing.T, cpus int) (file, script string) {
	file, script = runPodScript(t, object{"linux": object{
		"resources":        object{"memory_limit_in_bytes": 96 << 20, "cpu_period": 100_000, "cpu_quota": cpus * 100_000},
		"security_context": object{"privileged": true},
	}})
	return file, strings.Replace(script, "--runtime fastiov", "--runtime fastiov-dedicated", 1)
}

func usePoolOfSocket(t *testing.T, socket int) {
	useNetwork(t, object{"pool": sh(t, "fastiovctl vfs | awk '$5 == %d { pool = $3 } END { print pool }'", socket)})
}

// This replaces the lab's node, by one whose second socket is the CPUs 2 and 3, two threads of one core.
func TestANodeWithADedicatedCore(t *testing.T) {
	must(t, lab.Down(bounded(t)))
	must(t, lab.Up(bounded(t), machine.Options{PFs: 2, CPUs: 2, NUMANodes: 2, SMT: true, MemoryBytes: 2 << 30, Config: fmt.Appendf(nil, dedicatedConfig, "")}))
	_, oneCore := dedicatedPodScript(t, 1)

	t.Run("has none until it has rebooted", func(t *testing.T) {
		expectText(t, refusal(t, "%s", oneCore), "no dedicated cores", "set dedicated.cpus")
		expectText(t, refusal(t, "echo %s | fastiovctl config apply -", node.Quote(fmt.Sprintf(dedicatedConfig, "1"))), "CPU 1 is on the core of CPU 0")
		expectText(t, sh(t, "echo %s | fastiovctl config apply -", node.Quote(fmt.Sprintf(dedicatedConfig, "3"))), "Needs a reboot: dedicated")
		expectText(t, refusal(t, "%s", oneCore), "is not in force")
	})
	must(t, lab.Reboot(bounded(t)))

	t.Run("keeps the host off both of its threads", func(t *testing.T) {
		expectEqual(t, "isolated, tickless", sh(t, "cd /sys/devices/system/cpu; echo $(<isolated) $(<nohz_full)"), "2-3 2-3")
		expectText(t, refusal(t, "systemd-run --quiet --wait --pipe taskset -c 2 true"), "Invalid argument")
		expectText(t, sh(t, "fastiovctl check; fastiovctl env; fastiovctl config apply"), "fastiov-dedicated", "1 cores free of 1, which are the CPUs 2-3", "timers: by an exit", "Nothing needs a reboot")
	})

	t.Run("gives it to no pod whose VF is on the other socket, nor to one that needs two", func(t *testing.T) {
		usePoolOfSocket(t, 0)
		expectText(t, refusal(t, "%s", oneCore), "the pod needs 1, and NUMA node 0, where its VF is, has 0 free")
		usePoolOfSocket(t, 1)
		_, twoCores := dedicatedPodScript(t, 2)
		expectText(t, refusal(t, "%s", twoCores), "the pod needs 2, and NUMA node 1, where its VF is, has 1 free")
	})

	t.Run("runs one vCPU there and nothing else, with no HLT exit", testDedicatedVCPU)
	t.Run("shows a process that its guest hides", testHiddenProcess)
	t.Run("saves a pod, which goes on under another guest root", testCheckpoint)

	t.Run("gives it back to the host without the key", func(t *testing.T) {
		expectText(t, sh(t, "echo %s | fastiovctl config apply -", node.Quote(fmt.Sprintf(dedicatedConfig, ""))), "Needs a reboot: dedicated")
		expectEqual(t, "variables", sh(t, "ls /sys/firmware/efi/efivars | grep FastIOV || true"), "")
	})
}

func testDedicatedVCPU(t *testing.T) {
	pod := dedicatedPod(t)
	expectText(t, outputOf(t, pod.run(t, node.PingPeer)), "bytes from")
	ordinary := startPods(t, 1, 64, node.PingPeer)[0]
	usePoolOfSocket(t, 0)
	startPods(t, 1, 64, node.PingPeer)
	usePoolOfSocket(t, 1)
	_, another := dedicatedPodScript(t, 1)
	expectText(t, refusal(t, "%s", another), "not enough dedicated cores", "0 free of 1")

	const threadsThere = `grep -E '^Cpus_allowed_list:.*[23]' $(cat /sys/fs/cgroup/fastiov/*/cgroup.procs | sed 's,.*,/proc/&/task/*/status,') | cut -d/ -f3,6-`
	expectEqual(t, "the guests' threads that may run there", sh(t, threadsThere), fmt.Sprintf("%d/status:Cpus_allowed_list:\t2", guestOf(t, pod.id).VMMPID))
	// A disk has a queue for each CPU, which interrupts only a CPU that uses it.
	expectEqual(t, "devices that have interrupted there", sh(t, "awk '$1 ~ /^[0-9]+:/ && $4 + $5' /proc/interrupts"), "")
	expectEqual(t, "its huge pages", sh(t, "grep -F /memfd:guest /proc/%d/numa_maps | grep -oE 'N[0-9]+=[0-9]+'", guestOf(t, pod.id).VMMPID), "N1=48")

	type exits struct {
		SinceStart map[string]int `json:"since_start"`
	}
	for id, halts := range map[string]bool{pod.id: false, ordinary.SandboxID: true} {
		counts, err := node.Decode[exits](bounded(t), host, "fastiovctl exits --json --interval 100ms "+id, nil)
		must(t, err)
		if counts.SinceStart["hlt"] > 0 != halts || counts.SinceStart["total"] == 0 {
			t.Errorf("HLT should exit: %t; the exits are %v", halts, counts.SinceStart)
		}
	}
	expectText(t, refusal(t, "fastiovctl checkpoint %s /var/tmp/ordinary", ordinary.SandboxID), "only a pod of the handler fastiov-dedicated")
}

// withTools makes a container privileged, and gives it the lab's programs and modules.
var withTools = object{
	"mounts": []object{{"host_path": burst.Tools, "container_path": burst.Tools, "readonly": true}},
	"linux":  object{"security_context": object{"privileged": true}},
}

func testHiddenProcess(t *testing.T) {
	pod := dedicatedPod(t)
	container := pod.run(t, "printf '#!/bin/sh\\nwhile sleep 1; do :; done' >/evil; chmod +x /evil; /evil & exec sleep inf", withTools)
	// It exits with 0, and so flags none of the processes that come and go meanwhile.
	expectText(t, eventually(t, "evil", "fastiovctl inspect %s", pod.id), "fastiov-agent", "[kthreadd]")
	expectEqual(t, "what the guest shows", execIn(t, container, "insmod "+burst.Tools+"/guest/hide.ko name=evil; ps | grep -c '[e]vil}' || true"), "0")
	expectEqual(t, "what is flagged", sh(t, "{ fastiovctl inspect %s || echo 0 0 failed HIDDEN; } | awk '/HIDDEN/ { print $3 }'", pod.id), "evil\nfailed")
}

func testCheckpoint(t *testing.T) {
	before := sh(t, "%s", node.Census)
	pod := dedicatedPod(t)
	pod.run(t, "echo other; exec sleep inf", withTools)
	sh(t, `cd $(mktemp -d); tar -xf /usr/share/fastiov-lab/images/busybox.tar
		sed -i 's,"Env":,"Volumes": {"/declared": {}}\, &,' config.json; sed -i s/busybox/declaring/ manifest.json
		tar -c * | ctr --namespace k8s.io images import --local -`)
	eventually(t, "declaring", "crictl images")
	const counter = "echo kept >/layer; echo too >/declared/file; rm /bin/vi; exec 3>/count; n=0; while n=$((n + 1)); do echo $n; echo $n >&3; usleep 300000; done"
	container := pod.run(t, counter, object{"metadata": object{"name": "counter"}, "image": object{"image": "localhost/declaring:latest"}})
	eventually(t, "2", "crictl logs %s", container)
	const identity = "grep -c declared /proc/mounts; stat -c %i /count; cat /layer /declared/file /proc/sys/kernel/random/boot_id /sys/class/net/eth0/address; ip -o -4 address | awk '{print $4}'; ls /bin/vi 2>&1 || true"
	was := execIn(t, container, identity)
	expectEqual(t, "mounts of the volume that its image declares", lines(was)[0][0], "1")

	sh(t, "mkdir /run/small; mount -t tmpfs -o size=50m small /run/small")
	expectText(t, refusal(t, "fastiovctl checkpoint %s /run/small/pod", pod.id), "no space left", "the pod goes on here")
	expectEqual(t, "what is left of that file", sh(t, "ls -A /run/small; umount /run/small"), "")
	expectText(t, execIn(t, container, "cat /sys/class/net/eth0/bonding/active_slave; "+node.PingPeer), "direct", "bytes from")
	expectText(t, refusal(t, "fastiovctl checkpoint %s /etc/passwd", pod.id), "is never replaced")

	sh(t, "fastiovctl checkpoint %s /var/tmp/pod", pod.id)
	expectEqual(t, "its mode", sh(t, "stat -c %%a /var/tmp/pod"), "600")
	eventually(t, before, "%s", node.Census)
	for damage, cause := range map[string]string{
		"truncate -s -1 bad": "cut short", "printf damage | dd of=bad bs=1 seek=9000000 conv=notrunc": "checksum is wrong",
		`printf '\2' | dd of=bad bs=1 seek=15 conv=notrunc`: "its format is version 2", ": >bad": "no pod's checkpoint",
	} {
		expectText(t, refusal(t, "cd /var/tmp; cp pod bad; %s; fastiovctl restore bad", damage), "bad is refused", cause)
	}
	expectEqual(t, "the node after the refusals", sh(t, "%s", node.Census), before)

	// No guest could run from this root, so the pod must bring its own.
	const root = "/usr/lib/fastiov/guest/root.erofs"
	sh(t, "truncate -s 4M /run/other-root; mount --bind /run/other-root %s", root)
	t.Cleanup(func() { sh(t, "umount --lazy %s", root) })
	for range 2 {
		restored, err := node.Decode[node.Pod](bounded(t), host, "fastiovctl restore --json /var/tmp/pod", nil)
		must(t, err)
		expectEqual(t, "containers", number(t, "crictl ps --quiet --pod %s | wc -l", restored.SandboxID), 2)
		container = sh(t, "crictl ps --quiet --name counter")
		expectEqual(t, "the pod", execIn(t, container, identity), was)
		expectText(t, execIn(t, container, "cat /sys/class/net/eth0/bonding/active_slave; "+node.PingPeer), "direct", "bytes from")
		counted := execIn(t, container, "cat /count")
		eventually(t, counted, "crictl logs %s", container)
		expectEqual(t, "its count", counted, sh(t, "seq %d", strings.Count(counted, "\n")+1))
		expectText(t, sh(t, "fastiovctl inspect %s", restored.SandboxID), "fastiov-agent")
		expectText(t, outputOf(t, crictlPod{restored.SandboxID, pod.configFile}.run(t, "ls "+burst.Tools, withTools)), "steady")
		sh(t, "rm /var/tmp/pod; fastiovctl checkpoint %s /var/tmp/pod", restored.SandboxID)
	}
	eventually(t, before, "%s", node.Census)
	address := lines(sh(t, "fastiovctl addresses"))[1][0]
	expectText(t, was, address+"/")
	expectEqual(t, "held addresses", sh(t, "fastiovctl addresses release %s >/dev/null; fastiovctl addresses --json", address), "[]")
}
