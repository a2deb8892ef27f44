//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"fastiov/lab/node"
)

const hypervisorAnnotation = "io.katacontainers.config.hypervisor."

// useKataFile gives Kata's folder a file, until the test ends.
func useKataFile(t *testing.T, name, text string) {
	sh(t, "mkdir -p /etc/kata-containers/config.d; echo %s >/etc/kata-containers/%s", node.Quote(text), name)
	t.Cleanup(func() { sh(t, "rm -rf /etc/kata-containers") })
}

func runPodOf(t *testing.T, handler string, settings object) crictlPod {
	t.Helper()
	configFile, script := runPodScript(t, settings)
	return crictlPod{sh(t, "%s", strings.Replace(script, "--runtime fastiov", "--runtime "+handler, 1)), configFile}
}

func refusedPod(t *testing.T, settings object) string {
	t.Helper()
	_, script := runPodScript(t, settings)
	return refusal(t, "%s", script)
}

func TestKatasConfigurationShapesAGuest(t *testing.T) {
	freshNode(t, usual)
	useKataFile(t, "configuration.toml", `[hypervisor.qemu]
		path = "/opt/kata/bin/qemu-system-x86_64"
		default_memory = 2048
		default_vcpus = 2
		enable_hugepages = true
		enable_debug = true
		kernel_params = "sysctl.vm.swappiness=7"
		[agent.kata]
		kernel_modules = ["vfio enable_unsafe_noiommu_mode=1", "virtiofs"]
		debug_console_enabled = true
		[runtime]
		enable_vcpus_pinning = true`)
	useKataFile(t, "config.d/10-small.toml", "[hypervisor.qemu]\ndefault_memory = 96")
	pod := runPodOf(t, "kata", object{"annotations": object{hypervisorAnnotation + "kernel_params": "sysctl.kernel.pid_max=7777"}})
	container := pod.run(t, "exec sleep inf", object{"linux": object{"resources": object{"cpuset_cpus": "0-1"}}})
	guest := guestOf(t, pod.id)

	expectEqual(t, "memory", guest.MemoryBytes, 96<<20)
	const look = "echo $(nproc; cat /proc/sys/vm/swappiness /proc/sys/kernel/pid_max /sys/module/vfio/parameters/enable_unsafe_noiommu_mode)"
	expectEqual(t, "vCPUs, both kernel parameters and the module's", execIn(t, container, look), "2 7 7777 Y")
	expectEqual(t, "the CPUs of QEMU's threads", sh(t, "echo $(sed -n 's/^Cpus_allowed_list://p' /proc/%d/task/*/status | sort -u)", guest.VMMPID), "0 "+sh(t, "cat /sys/devices/system/cpu/online")+" 1")
	expectText(t, sh(t, "journalctl --unit containerd --output cat --grep %s", pod.id), "Linux version")
	expectText(t, sh(t, "echo 'echo in $(readlink /proc/1/exe)' | fastiovctl exec %s", pod.id), "in /usr/bin/fastiov-agent")
	expectText(t, sh(t, "fastiovctl check"), "no effect: hypervisor.path")
	expectText(t, sh(t, "fastiovctl env"), "96 MiB", "kata, kata-qemu", "6.12.", "config.d/10-small.toml")
	expectText(t, sh(t, "fastiovctl metrics %s", pod.id), `fastiov_pod_vcpus{namespace="fastiov-lab",pod="crictl",sandbox_id="`+pod.id+`"} 2`)
	expectEqual(t, "figures that are 0", sh(t, "fastiovctl metrics | grep ' 0$' || true"), "")
}

func TestKatasAnnotationsNeedEnablingAndAWrongFileIsNamed(t *testing.T) {
	freshNode(t, usual)
	sized := object{"annotations": object{hypervisorAnnotation + "default_memory": "64", hypervisorAnnotation + "default_vcpus": "2"}}
	expectText(t, refusedPod(t, sized), "default_memory", "enable_annotations")

	useKataFile(t, "configuration.toml", "[hypervisor.qemu]\nenable_annotations = ['default_.*']\ndefault_maxvcpus = 1")
	pod := runPodOf(t, "kata-qemu", sized)
	expectEqual(t, "memory", guestOf(t, pod.id).MemoryBytes, 64<<20)
	expectEqual(t, "vCPUs", outputOf(t, pod.run(t, "nproc")), "1")
	expectText(t, refusal(t, "fastiovctl exec %s </dev/null", pod.id), "without debug_console_enabled")

	useKataFile(t, "config.d/50-secret.toml", "[hypervisor.qemu]\nconfidential_guest = true")
	expectText(t, refusedPod(t, nil), "50-secret.toml: hypervisor.confidential_guest")
	expectText(t, refusal(t, "fastiovctl check"), "50-secret.toml: hypervisor.confidential_guest")
}

func TestVFIOModeLeavesTheVFToTheContainer(t *testing.T) {
	freshNode(t, usual)
	pod := runPod(t, object{
		"annotations": object{"io.katacontainers.config.runtime.vfio_mode": "vfio"}, "linux": object{"resources": object{"memory_limit_in_bytes": 64 << 20}},
	})
	const script = "basename $(readlink /sys/bus/pci/devices/$PCIDEVICE_VF/driver); true <>/dev/vfio/vfio && true <>/dev/vfio/noiommu-0 && ls /sys/class/net"
	withDevice := func(address string) object {
		return object{
			"envs":  []object{{"key": "PCIDEVICE_VF", "value": address}},
			"linux": object{"security_context": object{"capabilities": object{"add_capabilities": []string{"SYS_RAWIO"}}}},
		}
	}
	expectEqual(t, "its driver, and the interfaces", outputOf(t, pod.run(t, script, withDevice(guestOf(t, pod.id).Devices[0]))), "vfio-pci\nlo")
	expectText(t, refusal(t, "%s", pod.runScript(t, withDevice("0000:09:10.0"))), "PCIDEVICE_VF has the device 0000:09:10.0")
}

func TestKatasNamesCanBeTurnedOffAndPodsCanBeNamedInTheMetrics(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
	expectText(t, applyConfig(t, "[kata]\ndisable_aliases = true\n[metrics]\nlisten = 9464\npods = true"), "containerd")
	_, script := runPodScript(t, nil)
	expectText(t, refusal(t, "%s", strings.Replace(script, "--runtime fastiov", "--runtime kata", 1)), `no runtime for \"kata\"`)
	pod := startPods(t, 1, 64, "echo ready")[0]
	expectText(t, peer(t, "busybox", "wget", "-qO-", "http://198.19.0.2:9464/metrics"), `fastiov_pod_cpu_seconds_total{namespace="fastiov-lab",pod="`+pod.Name)
}
