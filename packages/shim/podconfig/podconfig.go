// Package podconfig reads what a guest needs from the CRI's PodSandboxConfig.
//
// The CRI's generated code would bring gRPC, HTTP and TLS into the shim, to be loaded and initialised for each pod.
package podconfig

import (
	"fmt"
	"maps"
	"strings"
)

// Config is a pod's configuration.
type Config struct {
	Name, Namespace, Hostname string
	LogFolder                 string
	// DNS is nil if the pod leaves it to the node.
	DNS          *DNS
	CgroupParent string
	Sysctls      map[string]string
	// HostNetwork, HostPID and HostIPC ask for the node's own namespaces.
	HostNetwork, HostPID, HostIPC bool
	// CPUPeriod and CPUQuota are in microseconds, and MemoryLimit in bytes. Each is 0 if it is not set.
	CPUPeriod, CPUQuota, MemoryLimit int64
	// MemoryOverhead is what the pod's RuntimeClass adds, in bytes.
	MemoryOverhead int64
	// KataAnnotations leaves the pod's others out.
	KataAnnotations map[string]string
	// NetworkNamespace is a path, which containerd sends beside the configuration.
	NetworkNamespace string
	// Dedicated comes from the handler.
	Dedicated bool
}

// DNS holds the lines of resolv.conf.
type DNS struct{ Servers, Searches, Options []string }

// The numbers in the CRI's api.proto, a line for each message.
const (
	metadataField, hostnameField, logField, dnsField, linuxField   = 1, 2, 3, 4, 8
	nameField, namespaceField                                      = 1, 3
	serversField, searchesField, optionsField                      = 1, 2, 3
	cgroupParentField, securityField, sysctlsField, resourcesField = 1, 2, 3, 5
	namespacesField                                                = 1
	networkField, pidField, ipcField                               = 1, 2, 3
	cpuPeriodField, cpuQuotaField, memoryLimitField                = 1, 2, 4
	annotationsField, overheadField                                = 7, 4

	nodeNamespaceMode = 2
)

const kataPrefix = "io.katacontainers."

// Decode reads an encoded PodSandboxConfig.
func Decode(encoded []byte) (*Config, error) {
	var err error
	pod := message{encoded, &err}
	metadata, linux := pod.child(metadataField), pod.child(linuxField)
	namespaces, resources := linux.child(securityField).child(namespacesField), linux.child(resourcesField)
	config := &Config{
		Name: metadata.text(nameField), Namespace: metadata.text(namespaceField), Hostname: pod.text(hostnameField),
		LogFolder: pod.text(logField), CgroupParent: linux.text(cgroupParentField), Sysctls: linux.textMap(sysctlsField),
		HostNetwork: namespaces.number(networkField) == nodeNamespaceMode,
		HostPID:     namespaces.number(pidField) == nodeNamespaceMode,
		HostIPC:     namespaces.number(ipcField) == nodeNamespaceMode,
		CPUPeriod:   resources.number(cpuPeriodField), CPUQuota: resources.number(cpuQuotaField),
		MemoryLimit: resources.number(memoryLimitField), MemoryOverhead: linux.child(overheadField).number(memoryLimitField),
		KataAnnotations: pod.textMap(annotationsField),
	}
	maps.DeleteFunc(config.KataAnnotations, func(name, _ string) bool { return !strings.HasPrefix(name, kataPrefix) })
	if dns := pod.child(dnsField); pod.has(dnsField) {
		config.DNS = &DNS{dns.texts(serversField), dns.texts(searchesField), dns.texts(optionsField)}
	}
	if err != nil {
		return nil, fmt.Errorf("decoding the pod's configuration: %w", err)
	}
	return config, nil
}
