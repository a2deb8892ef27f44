package guestspec

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

// deviceVariable begins the names under which a device plugin lists a container's devices.
const deviceVariable = "PCIDEVICE_"

// RenameDevices gives those variables the guest's PCI addresses, which addresses has under the host's.
// So it does the arguments, into which kubelet has expanded any $(PCIDEVICE_...).
func RenameDevices(process *specs.Process, addresses map[string]string) error {
	var pairs []string
	for host, guest := range addresses {
		pairs = append(pairs, host, guest)
	}
	toGuest, hasDevices := strings.NewReplacer(pairs...), false
	for i, variable := range process.Env {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, deviceVariable) {
			continue
		}
		for word := range strings.SplitSeq(value, ",") {
			if address, ok := spelling.Device(word); ok && address == word && addresses[word] == "" {
				return fmt.Errorf("%.100s has the device %s, and no network of the pod has brought that into the guest: attach one network for each VF", name, word)
			}
		}
		process.Env[i], hasDevices = name+"="+toGuest.Replace(value), true
	}
	if hasDevices {
		for i, argument := range process.Args {
			process.Args[i] = toGuest.Replace(argument)
		}
	}
	return nil
}

// RenameDevicesOfExec is RenameDevices for an encoded process.
func RenameDevicesOfExec(encoded []byte, addresses map[string]string) ([]byte, error) {
	if !strings.Contains(string(encoded), deviceVariable) {
		return encoded, nil
	}
	var process specs.Process
	if err := json.Unmarshal(encoded, &process); err != nil {
		return nil, fmt.Errorf("reading the process's configuration: %w", err)
	}
	if err := RenameDevices(&process, addresses); err != nil {
		return nil, err
	}
	return json.Marshal(process)
}

// DropHostVFIO removes the host's files for a pod's own devices, which QEMU has open. Call it before Rewrite.
func DropHostVFIO(spec *specs.Spec) {
	if spec.Linux == nil {
		return
	}
	spec.Linux.Devices = slices.DeleteFunc(spec.Linux.Devices, func(device specs.LinuxDevice) bool {
		isVFIO := path.Dir(device.Path) == "/dev/vfio"
		if resources := spec.Linux.Resources; isVFIO && resources != nil {
			resources.Devices = slices.DeleteFunc(resources.Devices, func(rule specs.LinuxDeviceCgroup) bool {
				return rule.Major != nil && rule.Minor != nil && *rule.Major == device.Major && *rule.Minor == device.Minor
			})
		}
		return isVFIO
	})
}

// AddHugePages gives a container the guest's, in place of any folder of the host's. Call it before Rewrite.
func AddHugePages(spec *specs.Spec, bytes int64) {
	if bytes == 0 {
		return
	}
	spec.Mounts = slices.DeleteFunc(spec.Mounts, func(mount specs.Mount) bool { return path.Clean(mount.Destination) == nodeapi.HugePagesFolder })
	spec.Mounts = append(spec.Mounts, specs.Mount{Destination: nodeapi.HugePagesFolder, Type: "hugetlbfs", Source: "hugetlbfs", Options: nodeapi.HugePagesOptions(bytes)})
}

// AddDevices gives a container character devices of the guest. Call it after Rewrite.
func AddDevices(spec *specs.Spec, nodes []agentapi.DeviceNode) {
	for _, node := range nodes {
		spec.Linux.Devices = append(spec.Linux.Devices, specs.LinuxDevice{
			Path: node.Path, Type: "c", Major: node.Major, Minor: node.Minor, FileMode: new(os.FileMode(0o666)),
		})
		if resources := spec.Linux.Resources; resources != nil {
			resources.Devices = append(resources.Devices, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: &node.Major, Minor: &node.Minor, Access: "rw"})
		}
	}
}
