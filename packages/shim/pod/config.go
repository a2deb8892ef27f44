package pod

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
	"fastiov/packages/shim/podconfig"
)

// Files are those that each container gets from its pod, unless a volume supplies them.
var Files = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// Check refuses a pod that cannot live in a guest.
func Check(config *podconfig.Config) error {
	switch {
	case config.HostNetwork:
		return errors.New("hostNetwork is not possible: the pod runs in a guest")
	case config.HostPID:
		return errors.New("hostPID is not possible: the pod runs in a guest")
	case config.HostIPC:
		return errors.New("hostIPC is not possible: the pod runs in a guest")
	}
	return nil
}

func admitRequest(id, groupPath string, config *podconfig.Config) nodeapi.AdmitRequest {
	request := nodeapi.AdmitRequest{
		SandboxID: id, Name: config.Name, Namespace: config.Namespace,
		ShimPID: os.Getpid(), MemoryLimit: max(config.MemoryLimit, 0), CgroupParent: config.CgroupParent,
		MemoryOverhead: max(config.MemoryOverhead, 0), Annotations: config.KataAnnotations, PartlyLimited: isPartlyLimited(filepath.Dir(groupPath)),
	}
	if config.CPUQuota > 0 {
		const defaultPeriod = 100_000
		request.MilliCPUs = 1000 * config.CPUQuota / cmp.Or(max(config.CPUPeriod, 0), defaultPeriod)
	}
	return request
}

// isPartlyLimited reads kubelet's cgroup for a pod. kubelet sends the sum of the limits that are set, and limits the cgroup only if all are.
func isPartlyLimited(podGroup string) bool {
	if !strings.HasPrefix(filepath.Base(podGroup), "kubepods-burstable-") {
		return false
	}
	limit, _ := os.ReadFile(filepath.Join(podGroup, "memory.max")) // A cgroup with no such file tells nothing.
	return string(limit) == "max\n"
}

// describe returns what the agent must set up at once, and what belongs to the network.
func describe(config *podconfig.Config, grant nodeapi.Grant, found links.Found) (agentapi.Pod, agentapi.Network) {
	network := agentapi.Network{Sysctls: map[string]string{}, Modules: grant.Modules}
	if grant.VFIO {
		for i := range grant.Devices {
			network.HandedOver = append(network.HandedOver, vmm.GuestAddress(i))
		}
		grant.Devices, network.AssumeReset = nil, grant.FastPath.IdleReset
	}
	network.Devices = guestDevices(grant.Devices, grant.Taps, found)
	hostname := cmp.Or(config.Hostname, config.Name)
	const longestHostname = 64
	hostname = hostname[:min(len(hostname), longestHostname)]
	pod := agentapi.Pod{
		Hostname: hostname, DebugConsole: grant.DebugConsole, HugePages: int(grant.HugePages / hugepages.Size),
		Files: map[string]string{
			"hostname": hostname + "\n", "hosts": hosts(hostname, network.Devices), "resolv.conf": resolverFile(config.DNS),
		},
		// containerd's defaults for other runtimes: any user may ping, and may listen on any port.
		Sysctls: map[string]string{"net.ipv4.ping_group_range": "0 2147483647", "net.ipv4.ip_unprivileged_port_start": "0"},
	}
	maps.Copy(pod.Sysctls, config.Sysctls)

	for _, device := range network.Devices {
		for name, value := range pod.Sysctls {
			if link := device.Interface.Name; strings.Contains(name, "."+link+".") || strings.Contains(name, "/"+link+"/") {
				network.Sysctls[name] = value
				delete(pod.Sysctls, name)
			}
		}
	}
	return pod, network
}

func hosts(hostname string, devices []agentapi.Device) string {
	text := "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	if len(devices) > 0 {
		for _, address := range devices[0].Interface.Addresses {
			text += fmt.Sprintf("%s\t%s\n", address.Addr(), hostname)
		}
	}
	return text
}

func resolverFile(dns *podconfig.DNS) string {
	if dns == nil {
		// The first lists the node's real servers, where the second may name a stub on the node's loopback.
		for _, path := range []string{"/run/systemd/resolve/resolv.conf", "/etc/resolv.conf"} {
			if text, err := os.ReadFile(path); err == nil {
				return string(text)
			}
		}
		return ""
	}
	var text strings.Builder
	line := func(keyword string, words ...string) {
		if len(words) > 0 {
			fmt.Fprintln(&text, keyword, strings.Join(words, " "))
		}
	}
	line("search", dns.Searches...)
	for _, server := range dns.Servers {
		line("nameserver", server)
	}
	line("options", dns.Options...)
	return text.String()
}
