//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// serialPool is of the kernel's sample parent, which has 24 ports. This type takes two.
const serialPool = "[[pool]]\nname = 'serial'\nparent = 'mtty'\ntype = 'mtty-2'\ndevice_files = true\n"

func TestMediatedDevices(t *testing.T) {
	freshNode(t, usual)
	const devices = "ls /sys/bus/mdev/devices | wc -l"
	// Whatever the verdict, the file is in force.
	applyAndCheck := func(config string) string {
		current = node.Settings{}
		said, _ := host.Run(bounded(t), "fastiovctl config apply - 2>&1 || true; fastiovctl check || true", strings.NewReader(baseConfig+config))
		return said
	}
	sh(t, "modprobe mdev; [ -d /sys/module/mdev_settings ] || insmod /usr/lib/fastiov-lab/mdev_settings.ko")
	t.Cleanup(func() {
		expectEqual(t, "devices without their pool", number(t, devices), 0)
		sh(t, "rmmod mtty")
	})
	restoreConfigAfterwards(t)

	expectText(t, applyAndCheck(serialPool), `parent = "mtty"`, "the parents of this node: none")
	sh(t, "insmod /usr/lib/fastiov-lab/mtty.ko")
	eventually(t, "[12]", "echo [$(fastiovctl vfs | grep -c 'free  *serial  *mtty')]")
	expectText(t, applyAndCheck(serialPool+"instances = 13"), "instances = 13", "mtty offers: it has room for 12 of type mtty-2")
	expectText(t, applyAndCheck(strings.Replace(serialPool, "mtty-2", "mtty-3", 1)), "mtty, which offers mtty-1 (24 available), mtty-2 (12 available)")
	usePools(t, serialPool+"instances = 1", object{"pool": "serial"})
	expectEqual(t, "devices", number(t, devices), 1)
	awaitTemplates(t)
	before := sh(t, "%s", node.Census)
	leavesNothing := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			test(t)
			must(t, host.RemovePods(bounded(t)))
			eventually(t, before, "%s", node.Census)
			expectEqual(t, "devices", number(t, devices), 1)
		})
	}
	exchange := func(t *testing.T, handler string) {
		expectEqual(t, "the port", startDirect(t, handler, "uart $PCIDEVICE_LAB "+handler).Line, fmt.Sprintf(`found "", and got %q`, handler))
	}

	// The second of each guest is a copy of a template.
	for _, handler := range []string{"runc", "fastiov", "runc", "fastiov"} {
		leavesNothing("carry data under "+handler+", and none of the last pod's", func(t *testing.T) {
			exchange(t, handler)
			expectText(t, sh(t, "fastiovctl vfs --json"), `"mediated_type": "mtty-2"`)
			expectText(t, tryDirect(t, handler, "true").Error, "no free VF in pool serial")
			awaitTemplates(t)
		})
	}
	leavesNothing("would keep it, if they were only closed", func(t *testing.T) {
		expectEqual(t, "the port", startDirect(t, "runc", "uart $PCIDEVICE_LAB old >/dev/null; uart $PCIDEVICE_LAB new").Line, `found "old", and got "new"`)
	})
	for _, fault := range []string{"cni caller", "cni daemon", "vmm qemu", "boot shim", "start daemon"} {
		leavesNothing("are recovered: "+fault, func(t *testing.T) { t.Log(sh(t, "labtool fault %s mdev", fault)) })
	}
	leavesNothing("are made again if the daemon dies as it replaces one", func(t *testing.T) {
		exchange(t, "runc")
		const create = "/sys/class/mdev_bus/mtty/mdev_supported_types/mtty-2/create"
		// The daemon sees the host's mounts.
		sh(t, "mount --bind /dev/full %s; labtool remove", create)
		eventually(t, "mtty did not make a device", "fastiovctl vfs")
		expectEqual(t, "devices halfway", number(t, devices), 0)
		sh(t, "systemctl kill --signal STOP fastiov-node; umount %s; systemctl kill --signal KILL fastiov-node", create)
	})
	leavesNothing("refuse a setting by name", func(t *testing.T) {
		useNetwork(t, object{"pool": "serial", "mac": "02:00:00:00:00:4e", "vlan": 78})
		expectText(t, tryDirect(t, "fastiov", "true").Error, "mac, vlan: mtty offers no way to set that")
	})
	leavesNothing("or pass it to a parent that takes it", func(t *testing.T) {
		applyConfig(t, serialPool+"instances = 1\nmac_file = 'mac'\nvlan_file = 'vlan'")
		useNetwork(t, object{"pool": "serial", "mac": "02:00:00:00:00:4e", "vlan": 78})
		exchange(t, "fastiov")
		uuid := sh(t, "ls /sys/bus/mdev/devices")
		expectText(t, sh(t, "dmesg | tail -n 200"), uuid+" has mac 02:00:00:00:00:4e", uuid+" has vlan 78")
	})
}
