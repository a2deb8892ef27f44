//go:build e2e

package e2e

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

const templates = "/run/fastiov/templates"

func awaitTemplates(t *testing.T) {
	t.Helper()
	eventually(t, "none\ninactive", "compgen -G '%s/wanted/*' || echo none; systemctl is-active fastiov-templates || true", templates)
}

// needTemplate asks for a template as a shim does.
func needTemplate(t *testing.T, memoryMiB int) {
	t.Helper()
	sh(t, "mkdir -p %s/wanted; touch %[1]s/wanted/%dMiB-1vcpu", templates, memoryMiB)
	awaitTemplates(t)
}

// startOne starts a pod, and says whether any guest's kernel booted meanwhile: only then does it ask who its hypervisor is.
func startOne(t *testing.T, memoryMiB int) (sample burst.Sample, booted bool) {
	t.Helper()
	events := trace(t, func() { sample = startPods(t, 1, memoryMiB, node.PingPeer)[0] }, "kvm/kvm_cpuid function == 0x40000000")
	return sample, len(events) > 0
}

func TestTheFirstPodOfASizeBootsAndTheNextIsACopy(t *testing.T) {
	freshNode(t, usual)
	sh(t, "rm -rf %s/made/66MiB-*", templates)
	first, _ := startOne(t, 66)
	expectEqual(t, "the first pod's template stage", stagesOf(t, first)["template"], node.Stage{})
	awaitTemplates(t)
	expectText(t, sh(t, "fastiovctl check"), "66MiB-1vcpu")
	_, booted := startOne(t, 66)
	expectEqual(t, "the second pod booted", booted, false)
}

func TestCopiesOfATemplateHaveTheirOwnRandomNumbersAndTheHostsTime(t *testing.T) {
	freshNode(t, usual)
	needTemplate(t, 64)
	// A clock that stood still is behind by the template's age.
	before := number(t, "until [ $(($(date +%%s) - $(stat -c %%Y %s/made/64MiB-1vcpu-[0-9a-f]*/devices))) -gt 30 ]; do sleep 1; done; date +%%s", templates)
	samples := startPods(t, 3, 64, "echo $(date +%s) $(cat /proc/sys/kernel/random/boot_id)")
	after := number(t, "date +%%s")
	var ids []string
	for _, sample := range samples {
		text, id, _ := strings.Cut(sample.Line, " ")
		if now, _ := strconv.Atoi(text); now < before-1 || now > after {
			t.Errorf("a pod's time is %s, and the host's went from %d to %d", text, before, after)
		}
		if slices.Contains(ids, id) {
			t.Errorf("two pods have the boot id %s", id)
		}
		ids = append(ids, id)
	}
}

// startAndCount starts a container, and counts the guest's CPUID exits until it runs: each program that is loaded makes some.
func startAndCount(t *testing.T, pod crictlPod) (container string, exits int) {
	t.Helper()
	ownProcesses := object{"security_context": object{"namespace_options": object{"pid": 1}}}
	events := trace(t, func() {
		container = sh(t, "%s", pod.runScript(t, object{"command": []string{"tail", "-f", "/etc/hosts"}, "linux": ownProcesses}))
		eventually(t, "localhost", "crictl logs %s", container)
	}, "kvm/kvm_cpuid function == 1")
	return container, len(events)
}

func TestInACopyCrunIsLoadedAlreadyForTheFirstContainer(t *testing.T) {
	freshNode(t, usual)
	needTemplate(t, 64)
	small := object{"linux": object{"resources": object{"memory_limit_in_bytes": 64 << 20}}}
	pod := runPod(t, small)
	first, forFirst := startAndCount(t, pod)
	if _, forSecond := startAndCount(t, pod); forFirst >= forSecond {
		t.Errorf("the first container took %d exits, and the second %d", forFirst, forSecond)
	}
	sh(t, "crictl update --memory %d %s", 32<<20, first)
	expectEqual(t, "the first's limit", execIn(t, first, "cat /sys/fs/cgroup/memory.max"), strconv.Itoa(32<<20))

	t.Run("unless it wants input", func(t *testing.T) {
		expectText(t, outputOf(t, runPod(t, small).run(t, "readlink /proc/self/fd/0", object{"stdin": true})), "pipe:")
	})
	t.Run("and its failure names the cause, and spares the next", func(t *testing.T) {
		pod := runPod(t, small)
		expectText(t, refusal(t, "%s", pod.runScript(t, object{"command": []string{"no-such-program"}})), "no-such-program", "not found")
		expectEqual(t, "output", outputOf(t, pod.run(t, "echo next")), "next")
	})
}

var twoVCPUs = object{"linux": object{"resources": object{"memory_limit_in_bytes": 128 << 20, "cpu_quota": 200000, "cpu_period": 100000}}}

func TestACopyWithTwoVCPUsAndTwoVFsUsesThemAll(t *testing.T) {
	freshNode(t, usual)
	sh(t, `cp %s /run/lab-second.conflist; mkdir -p %s/wanted; touch %[2]s/wanted/128MiB-2vcpu`, node.NetworkFile, templates)
	awaitTemplates(t)
	// containerd gives a pod one network, so a second plugin in the list adds the interface, as Multus would.
	t.Cleanup(func() { sh(t, "mv /run/lab-second.conflist %s; rm -r /opt/cni/bin/second", node.NetworkFile) })
	sh(t, `mkdir -p /opt/cni/bin; cat >/opt/cni/bin/second <<-'END'
		#!/bin/sh
		sed 's/"type":"second"/"type":"fastiov"/' | CNI_IFNAME=net1 /usr/lib/cni/fastiov
		END
		chmod +x /opt/cni/bin/second`)
	list, err := node.Decode[object](bounded(t), host, "cat "+node.NetworkFile, nil)
	must(t, err)
	list["plugins"] = append(list["plugins"].([]any), object{
		"type": "second", "ipam": object{"type": "static", "addresses": []object{{"address": "198.18.9.9/16"}}, "routes": []object{{"dst": "192.0.2.0/24", "gw": node.Peer}}},
	})
	file, write := writeJSON(t, list, nil)
	sh(t, "%s; cp %s %s.new; mv %[3]s.new %[3]s", write, file, node.NetworkFile)

	pod := runPod(t, twoVCPUs)
	output := outputOf(t, pod.run(t, "for cpu in 0 1; do taskset -c $cpu echo on $cpu; done; ping -I eth0 -c 1 -W 60 198.18.0.1 && arping -I net1 -c 1 -w 60 198.18.0.1"))
	expectText(t, output, "on 0\non 1", "1 packets received", "Received 1 response")
	expectEqual(t, "VFs", len(guestOf(t, pod.id).Devices), 2)
	for link, address := range map[string]string{"eth0": sh(t, "crictl inspectp -o go-template --template '{{.status.network.ip}}' %s", pod.id), "net1": "198.18.9.9"} {
		// CNI leaves a dummy link with the MAC that it gave the VF, and the guest gets its MAC from the PF.
		mac := sh(t, "ip netns exec $(ls /run/netns) cat /sys/class/net/%s/address", link)
		seen := outputOf(t, pod.run(t, "ip address show "+link+"; ip route show dev "+link))
		expectText(t, seen, mac, "inet "+address+"/16")
		expectEqual(t, "the second network's route is on "+link, strings.Contains(seen, "192.0.2.0/24"), link == "net1")
	}
	if stagesOf(t, burst.Sample{SandboxID: pod.id})["template"].End == 0 {
		t.Error("the pod is no copy")
	}
	must(t, host.RemovePods(bounded(t)))
}

func TestADamagedTemplateFailsOnePodAndIsReported(t *testing.T) {
	freshNode(t, usual)
	needTemplate(t, 64)
	t.Cleanup(func() { sh(t, "rm -r %s/made/64MiB-*", templates) })
	sh(t, "truncate -s 1000 %s/made/64MiB-1vcpu-[0-9a-f]*/devices", templates)
	expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, "stage boot", "load of migration failed")
	_, booted := startOne(t, 64)
	expectEqual(t, "the next pod booted", booted, true)
	expectText(t, sh(t, "fastiovctl check"), "guests of 64MiB-1vcpu boot", "load of migration failed")
}

func TestWithoutTemplatesEachGuestBoots(t *testing.T) {
	freshNode(t, node.Settings{NoTemplates: true})
	needTemplate(t, 64)
	_, booted := startOne(t, 64)
	expectEqual(t, "the pod booted", booted, true)

	t.Run("with two vCPUs too", func(t *testing.T) {
		output := outputOf(t, runPod(t, twoVCPUs).run(t, "taskset -c 1 ping -c 1 -W 60 198.18.0.1"))
		expectText(t, output, "1 packets received")
	})
}
