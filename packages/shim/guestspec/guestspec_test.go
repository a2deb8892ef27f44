package guestspec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/shim/share"
)

func criSpec() *specs.Spec {
	return &specs.Spec{
		Process: &specs.Process{}, Root: &specs.Root{Path: "rootfs"},
		Mounts: []specs.Mount{{Destination: "/dev", Type: "tmpfs"}, {Destination: "/dev/shm", Type: "tmpfs"}},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.NetworkNamespace, Path: "/proc/7/ns/net"},
		}},
	}
}

func rewrite(spec *specs.Spec) (bool, error) {
	return Rewrite(spec, Container{
		ID: "c", Root: "/run/share/c/root", SandboxPID: 7, PodFiles: []string{"/etc/hosts", "/etc/resolv.conf"},
		Share: func(volume share.Volume, _ string) (string, error) {
			return fmt.Sprintf("%s%s:%t", agentapi.ShareFolder, volume.Source, volume.ReadOnly), nil
		},
	})
}

func TestVolumesAreSharedAndThePodSuppliesOnlyTheFilesThatNoVolumeDoes(t *testing.T) {
	spec := criSpec()
	spec.Mounts = append(spec.Mounts,
		specs.Mount{Destination: "/etc/hosts", Source: "/kubelet/hosts", Options: []string{"rbind", "ro"}},
		specs.Mount{Destination: "/data", Source: "/srv", Type: "bind"})
	if _, err := rewrite(spec); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, mount := range spec.Mounts[1:] {
		got = append(got, mount.Destination+" "+mount.Source)
	}
	want := []string{
		"/dev/shm /run/pod/shm", "/etc/hosts /run/share/kubelet/hosts:true", "/data /run/share/srv:false", "/etc/resolv.conf /run/pod/resolv.conf",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestThePodsNamespacesBecomeTheGuests(t *testing.T) {
	spec := criSpec()
	spec.Linux.Namespaces[0].Path = "/proc/7/ns/pid"
	shared, err := rewrite(spec)
	want := []specs.LinuxNamespace{{Type: specs.PIDNamespace, Path: agentapi.PodPIDNamespace}, {Type: specs.MountNamespace}}
	if !shared || err != nil || !slices.Equal(spec.Linux.Namespaces, want) {
		t.Errorf("got %v, %t, %v", spec.Linux.Namespaces, shared, err)
	}
}

func TestWhatAGuestCannotDoIsRefusedByName(t *testing.T) {
	for name, change := range map[string]func(*specs.Spec){
		"/dev/sda":        func(s *specs.Spec) { s.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/sda"}} },
		"user namespaces": func(s *specs.Spec) { s.Linux.UIDMappings = []specs.LinuxIDMapping{{}} },
		"hooks":           func(s *specs.Spec) { s.Hooks = &specs.Hooks{Poststop: []specs.Hook{{}}} },
		"bidirectional":   func(s *specs.Spec) { s.Mounts[0].Options = []string{"rbind", "rshared"} },
		"hostPID":         func(s *specs.Spec) { s.Linux.Namespaces = s.Linux.Namespaces[1:] },
		"other container": func(s *specs.Spec) { s.Linux.Namespaces[0].Path = "/proc/8/ns/pid" },
	} {
		spec := criSpec()
		change(spec)
		if _, err := rewrite(spec); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLimitsOnTheHostsHardwareStayOutOfTheGuest(t *testing.T) {
	limits := &specs.LinuxResources{
		CPU: &specs.LinuxCPU{Cpus: "40-43", Quota: new(int64(5))}, HugepageLimits: []specs.LinuxHugepageLimit{{Pagesize: "2MB"}},
		Unified: map[string]string{"cpuset.cpus": "40", "memory.swap.max": "0", "memory.oom.group": "1"},
	}
	Resources(limits)
	if limits.CPU.Cpus != "" || limits.CPU.Quota == nil || limits.HugepageLimits != nil || fmt.Sprint(limits.Unified) != "map[memory.oom.group:1]" {
		t.Errorf("got %+v, %+v", limits, limits.CPU)
	}
}

func TestOnlyTheStandardDeviceRuleIsLeftToTheAgent(t *testing.T) {
	denyAll, allowAll := specs.LinuxDeviceCgroup{Access: "rwm"}, specs.LinuxDeviceCgroup{Allow: true, Access: "rwm"}
	standard := &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{denyAll}}
	if !TakeStandardDeviceRule(standard) || standard.Devices != nil {
		t.Errorf("the standard rule was not taken: %+v", standard.Devices)
	}
	for _, rules := range [][]specs.LinuxDeviceCgroup{nil, {allowAll}, {denyAll, allowAll}, {{Type: "b", Access: "rwm"}}} {
		other := &specs.LinuxResources{Devices: rules}
		if TakeStandardDeviceRule(other) || !slices.Equal(other.Devices, rules) {
			t.Errorf("%+v became %+v", rules, other.Devices)
		}
	}
}

func TestTheHostsVFIOFilesAndHugePagesGiveWayToTheGuests(t *testing.T) {
	spec := criSpec()
	spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/dev/hugepages/", Source: "/dev/hugepages", Type: "bind"})
	spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/vfio/12", Major: 240, Minor: 3}, {Path: "/dev/sda", Major: 8}}
	spec.Linux.Resources = &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}, {Allow: true, Major: new(int64(240)), Minor: new(int64(3))}}}
	DropHostVFIO(spec)
	AddHugePages(spec, 4<<20)
	if !TakeStandardDeviceRule(spec.Linux.Resources) || len(spec.Mounts) != 3 || spec.Mounts[2].Type != "hugetlbfs" {
		t.Errorf("it has %+v and %+v", spec.Linux.Resources, spec.Mounts)
	}
	if _, err := rewrite(spec); err == nil || !strings.Contains(err.Error(), "/dev/sda") {
		t.Errorf("another device of the host's: %v", err)
	}
}

func TestADevicesAddressIsRenamedInTheArgumentsOfAContainerThatHasIt(t *testing.T) {
	for variable, want := range map[string]string{"PCIDEVICE_A=0000:01:10.0": "-a0000:00:08.0,x=1", "OTHER=0000:01:10.0": "-a0000:01:10.0,x=1"} {
		process := specs.Process{Env: []string{variable}, Args: []string{"-a0000:01:10.0,x=1"}}
		if err := RenameDevices(&process, map[string]string{"0000:01:10.0": "0000:00:08.0"}); err != nil || process.Args[0] != want {
			t.Errorf("with %s: %v, %v", variable, process.Args, err)
		}
	}
}
