// Package guestspec rewrites a container's OCI configuration, which speaks of the host, for the guest.
package guestspec

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/shim/share"
)

// Container is what the rewriting needs to know.
type Container struct {
	ID agentapi.ContainerID
	// Root is the path of the container's root in the guest.
	Root string
	// SandboxPID is the process by which containerd names the pod's namespaces.
	SandboxPID int
	// PodFiles are the files of /etc that the agent keeps for the whole pod.
	PodFiles []string
	// Share gives the guest a volume, and returns its path there.
	Share func(volume share.Volume, destination string) (string, error)
}

// Rewrite changes spec in place, and says whether the container joins the pod's PID namespace.
// What a guest cannot do is refused by name.
func Rewrite(spec *specs.Spec, container Container) (sharePIDs bool, err error) {
	if err := refuseUnsupported(spec); err != nil {
		return false, err
	}
	if sharePIDs, err = rewriteNamespaces(spec.Linux, container.SandboxPID); err != nil {
		return false, err
	}
	if err := rewriteMounts(spec, container); err != nil {
		return false, err
	}
	spec.Root.Path = container.Root
	spec.Hostname, spec.Annotations = "", nil
	spec.Linux.CgroupsPath = container.ID.CgroupPath()
	Resources(spec.Linux.Resources)
	return sharePIDs, nil
}

func refuseUnsupported(spec *specs.Spec) error {
	switch hooks := spec.Hooks; {
	case spec.Process == nil || spec.Root == nil || spec.Linux == nil:
		return errors.New("the container's configuration lacks its process, root or linux section")
	case len(spec.Linux.Devices) > 0:
		return fmt.Errorf("the host's device %s cannot be given to a guest", spec.Linux.Devices[0].Path)
	case len(spec.Linux.UIDMappings) > 0:
		return errors.New("user namespaces are not supported: the guest already sets the pod apart from the host")
	//nolint:staticcheck // Prestart is deprecated, and still in use.
	case hooks != nil && len(slices.Concat(hooks.Prestart, hooks.CreateRuntime, hooks.CreateContainer, hooks.Poststart, hooks.Poststop)) > 0:
		return errors.New("OCI hooks are programs of the host, and cannot run for a container in a guest")
	}
	return nil
}

// rewriteNamespaces drops the pod's namespaces, as the guest's own serve for those.
func rewriteNamespaces(linux *specs.Linux, sandboxPID int) (sharePIDs bool, err error) {
	var kept []specs.LinuxNamespace
	for _, namespace := range linux.Namespaces {
		switch {
		case namespace.Path == "":
			kept = append(kept, namespace)
		case namespace.Type != specs.PIDNamespace:
		case namespace.Path == fmt.Sprintf("/proc/%d/ns/pid", sandboxPID):
			sharePIDs = true
			kept = append(kept, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: agentapi.PodPIDNamespace})
		default:
			return false, errors.New("a container cannot join the PID namespace of one other container; share the pod's")
		}
	}
	if !slices.ContainsFunc(kept, func(namespace specs.LinuxNamespace) bool { return namespace.Type == specs.PIDNamespace }) {
		return false, errors.New("hostPID is not possible: the pod runs in a guest")
	}
	linux.Namespaces = kept
	return sharePIDs, nil
}

// shareVolume returns the mount as the guest has it. The host shares a read-only volume with all that is below it
// read-only, so each mount below that must stay writable follows as a volume of its own.
func shareVolume(mount specs.Mount, container Container) (mounts []specs.Mount, err error) {
	has := func(option string) bool { return slices.Contains(mount.Options, option) }
	volume := share.Volume{Source: mount.Source, ReadOnly: has("ro") || has("rro"), FollowsHost: has("rslave") || has("slave")}
	var below []string
	if has("ro") && has("rbind") && !has("rro") {
		if below, err = share.WritableBelow(mount.Source); err != nil {
			return nil, fmt.Errorf("listing the mounts below %s: %w", mount.Source, err)
		}
	}
	// In the guest, the host's later mounts are just folders. There is nothing to propagate.
	mount.Options = slices.DeleteFunc(mount.Options, func(option string) bool { return strings.HasSuffix(option, "slave") })
	if mount.Source, err = container.Share(volume, mount.Destination); err != nil {
		return nil, err
	}
	mounts = append(mounts, mount)
	for _, name := range below {
		inner := specs.Mount{Destination: path.Join(mount.Destination, name), Type: mount.Type}
		inner.Options = slices.DeleteFunc(slices.Clone(mount.Options), func(option string) bool { return option == "ro" })
		if inner.Source, err = container.Share(share.Volume{Source: volume.Source, Below: name, FollowsHost: volume.FollowsHost}, inner.Destination); err != nil {
			return nil, err
		}
		mounts = append(mounts, inner)
	}
	return mounts, nil
}

func rewriteMounts(spec *specs.Spec, container Container) error {
	given := spec.Mounts
	spec.Mounts = nil
	for _, mount := range given {
		has := func(option string) bool { return slices.Contains(mount.Options, option) }
		switch {
		case has("rshared") || has("shared"):
			return fmt.Errorf("the mount at %s is bidirectional, and a guest's mounts cannot reach the host", mount.Destination)
		case mount.Type == "bind" || has("bind") || has("rbind"):
			shared, err := shareVolume(mount, container)
			if err != nil {
				return err
			}
			spec.Mounts = append(spec.Mounts, shared...)
		case mount.Destination == "/dev/shm":
			spec.Mounts = append(spec.Mounts, podMount("/dev/shm", false))
		default:
			spec.Mounts = append(spec.Mounts, mount)
		}
	}
	for _, destination := range append([]string{"/dev/shm"}, container.PodFiles...) {
		if !slices.ContainsFunc(spec.Mounts, func(mount specs.Mount) bool { return covers(mount, destination) }) {
			spec.Mounts = append(spec.Mounts, podMount(destination, spec.Root.Readonly && destination != "/dev/shm"))
		}
	}
	return nil
}

// covers says whether a mount supplies a path: by being at it or, for a volume, above it.
func covers(mount specs.Mount, file string) bool {
	destination := path.Clean(mount.Destination)
	return destination == file || strings.HasPrefix(mount.Source, agentapi.ShareFolder) && strings.HasPrefix(file, destination+"/")
}

func podMount(destination string, readOnly bool) specs.Mount {
	mount := specs.Mount{
		Destination: destination, Type: "bind", Options: []string{"rbind", "rprivate"},
		Source: path.Join(agentapi.PodFolder, path.Base(destination)),
	}
	if readOnly {
		mount.Options = append(mount.Options, "ro")
	}
	return mount
}

// TakeStandardDeviceRule removes the rule that leaves a container the standard devices alone, and says whether that was its only one.
// The agent has a filter ready for it. Any other rules stay, for crun.
func TakeStandardDeviceRule(resources *specs.LinuxResources) bool {
	if resources == nil || !slices.Equal(resources.Devices, []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}}) {
		return false
	}
	resources.Devices = nil
	return true
}

// Resources drops the limits on what only the host has: its CPU numbers, disks, swap and huge pages.
func Resources(resources *specs.LinuxResources) {
	if resources == nil {
		return
	}
	resources.BlockIO, resources.HugepageLimits, resources.Network, resources.Rdma = nil, nil, nil, nil
	if cpu := resources.CPU; cpu != nil {
		cpu.Cpus, cpu.Mems = "", ""
	}
	if memory := resources.Memory; memory != nil {
		memory.Swap, memory.Swappiness = nil, nil
	}
	for file := range resources.Unified {
		if strings.HasPrefix(file, "cpuset.") || strings.HasPrefix(file, "memory.swap.") || strings.HasPrefix(file, "hugetlb.") {
			delete(resources.Unified, file)
		}
	}
}
