// Package cdi tells containerd what a container gets with a device, in the format of the Container Device Interface.
//
// kubelet keeps a device plugin's answer for a pod's whole life, and the number of a VFIO group can change at a reboot or a reset.
// So the answer has only a name, which means something only while the device is leased.
package cdi

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/nodeapi"
)

const (
	kind           = "fastiov.io/vfio"
	prefix, suffix = "fastiov-", ".json"
)

// Folder is one that containerd watches. It has a file for each sandbox.
type Folder string

// Local is the node's.
const Local Folder = "/run/cdi"

// Name is what a container asks for a device by.
func Name(address string) string { return kind + "=" + address }

// Device is a leased device, and its IOMMU group.
type Device struct{ Address, Group string }

// Set replaces a sandbox's devices, with which come so many bytes of huge pages.
func (f Folder) Set(sandboxID string, devices []Device, hugePages int64) error {
	file := filepath.Join(string(f), prefix+sandboxID+suffix)
	if len(devices) == 0 {
		return os.RemoveAll(file)
	}
	type object = map[string]any
	vfioFile := func(name string) object { return object{"deviceNodes": []object{{"path": "/dev/vfio/" + name}}} }
	common := vfioFile("vfio")
	if hugePages > 0 {
		common["mounts"] = []object{{"containerPath": nodeapi.HugePagesFolder, "hostPath": "hugetlbfs", "type": "hugetlbfs", "options": nodeapi.HugePagesOptions(hugePages)}}
	}
	var list []object
	for _, device := range devices {
		list = append(list, object{"name": device.Address, "containerEdits": vfioFile(device.Group)})
	}
	text, _ := json.Marshal(object{"cdiVersion": "0.6.0", "kind": kind, "devices": list, "containerEdits": common}) // It is all text.
	if err := atomicfile.Write(file, text); err != nil {
		return fmt.Errorf("listing a pod's device files: %w", err)
	}
	return nil
}

// Sandboxes lists those that have a file.
func (f Folder) Sandboxes() (ids []string) {
	files, _ := filepath.Glob(filepath.Join(string(f), prefix+"*"+suffix)) // The pattern is well formed.
	for _, file := range files {
		ids = append(ids, strings.TrimSuffix(strings.TrimPrefix(filepath.Base(file), prefix), suffix))
	}
	return ids
}
