//go:build e2e

package e2e

import (
	"cmp"
	"strings"
	"testing"

	"fastiov/lab/node"
)

func TestTheImage(t *testing.T) {
	t.Run("boots by a UKI, with no failed unit", func(t *testing.T) {
		expectText(t, sh(t, "bootctl status"), "systemd-stub", "/EFI/Linux/fastiov_")
		expectEqual(t, "failed units", sh(t, "systemctl list-units --failed --no-legend"), "")
	})
	t.Run("has a read-only erofs usr under dm-verity", func(t *testing.T) {
		expectText(t, sh(t, "findmnt -nro SOURCE,FSTYPE,OPTIONS /usr; dmsetup status usr"), "/dev/mapper/usr erofs ro", " verity V")
		expectText(t, refusal(t, "touch /usr/file"), "Read-only file system")
	})
	t.Run("has a spare slot, and a state partition that has grown", func(t *testing.T) {
		expectEqual(t, "spare partitions", number(t, "lsblk -nro PARTLABEL | grep -c '^_empty$'"), 2)
		if size := number(t, "findmnt -nbro SIZE /"); size < 2<<30 {
			t.Errorf("the state partition has only %d bytes", size)
		}
	})
	t.Run("has no package manager, no password and no key of its own", func(t *testing.T) {
		expectEqual(t, "package managers", sh(t, "command -v apt apt-get dpkg || true"), "")
		expectEqual(t, "passwords", sh(t, `grep -vE '^[^:]*:[!*]' /etc/shadow || true`), "")
		expectEqual(t, "host keys", sh(t, "find /usr -name 'ssh_host_*key'"), "")
		expectText(t, sh(t, "sshd -T"), "passwordauthentication no", "kbdinteractiveauthentication no")
	})
	t.Run("names its version and its contents", func(t *testing.T) {
		version := sh(t, `. /etc/os-release; echo "${IMAGE_VERSION:?}"`)
		expectText(t, sh(t, "fastiovctl status"), version)
		expectText(t, sh(t, "cat /usr/share/fastiov/manifest"), version, "linux-source-6.12 6.12.", "qemu 1:10.", "containerd/v2 v2.", "systemd", "crun")
	})
	t.Run("has the drivers and the firmware of a server", func(t *testing.T) {
		sh(t, "modprobe --all --dry-run kvm_intel kvm_amd nvme ahci megaraid_sas mpt3sas smartpqi uas usb_storage igb ixgbe i40e ice mlx5_core")
		sh(t, "ls -L /usr/lib/firmware/$(modinfo -F firmware ice)*")
		sh(t, "cd $(bootctl -x)/EFI/Linux; grep -qaF microcode/GenuineIntel.bin *.efi; grep -qaF microcode/AuthenticAMD.bin *.efi")
	})
	t.Run("gives guests a driver for the VF of each of those NICs", func(t *testing.T) {
		// The guest's root is not compressed, so each kernel's modules.alias can be read in place.
		const aliases = `grep -aoE 'alias pci:v0000%ssv[^ ]* [a-z0-9_]+' /usr/lib/fastiov/guest/root.erofs | cut -d' ' -f3`
		for device, driver := range map[string]string{
			"8086d000010CA": "igbvf", "8086d000010ED": "ixgbevf", "8086d0000154C": "iavf", "8086d00001889": "iavf", "15B3d0000101E": "mlx5_core",
		} {
			expectEqual(t, "the two kernels' drivers of "+device, sh(t, aliases, device), driver+"\n"+driver)
		}
	})
	t.Run("hardens each unit of ours, and most of all those that tenants' pods reach", func(t *testing.T) {
		for unit := range strings.FieldsSeq(sh(t, "cd /usr/lib/systemd/system; echo fastiov-*.service ssh-host-key.service")) {
			most := cmp.Or(map[string]int{"fastiov-node.service": 30, "fastiov-metrics.service": 30}[unit], 60)
			t.Log(sh(t, "systemd-analyze security --threshold %d %s | tail -1", most, unit))
		}
	})
	t.Run("offers guests no vsock port", func(t *testing.T) {
		expectEqual(t, "listeners", sh(t, "ss -H --vsock --listening"), "")
	})
	t.Run("passes its own check", func(t *testing.T) {
		freshNode(t, usual)
		flaws := sh(t, "cd /sys/devices/system/cpu/vulnerabilities; grep -L 'Not affected' * || true")
		expectText(t, sh(t, "fastiovctl check | tee /dev/stderr"), append(strings.Fields(flaws), "cpu-vulnerabilities")...)
	})
}

// rewriteConfig applies a node.toml of the test's own, until the next freshNode.
func rewriteConfig(t *testing.T, text string) {
	current = node.Settings{}
	sh(t, "echo %s >/etc/fastiov/node.toml; systemctl restart fastiov-pools fastiov-node || true", node.Quote(text))
}

func TestNodeTomlSetsCountsAndSizesAndAWrongOneChangesNothing(t *testing.T) {
	pf := sh(t, "basename $(realpath /sys/bus/pci/devices/%s/physfn)", listVFs(t)[0].Address)
	const counts = "cat /sys/bus/pci/devices/%s/sriov_numvfs /proc/sys/vm/nr_hugepages; fastiovctl vfs | grep -c edge"
	rewriteConfig(t, "[memory]\nhuge_pages = '200MiB'\n[[pool]]\nname = 'edge'\npf = '"+pf+"'\nvfs = 3")
	expectEqual(t, "VFs, huge pages, and VFs in the pool", sh(t, counts, pf), "3\n100\n3")

	rewriteConfig(t, "[fast_path]\nasync_driver = 'maybe'")
	expectText(t, refusal(t, "fastiovctl check"), "/etc/fastiov/node.toml:2", "async_driver", "true or false")
	expectEqual(t, "the same, after the wrong file", sh(t, counts, pf), "3\n100\n3")

	freshNode(t, usual)
	expectEqual(t, "VFs with no pool configured", len(listVFs(t)), vfsOfOnePF)
}
