//go:build e2e

package e2e

import (
	"strconv"
	"testing"
)

var (
	// privileged is for a pod and its container. Such a tenant has all the powers of its guest's kernel.
	privileged       = object{"linux": object{"resources": object{"memory_limit_in_bytes": tenantMiB << 20}, "security_context": object{"privileged": true}}}
	guestModules     = object{"host_path": "/usr/lib/fastiov-lab/guest", "container_path": "/modules", "readonly": true}
	withGuestModules = object{"mounts": []object{guestModules}}
)

// The debug console has the agent's view. A container that mounts the tag again would get only the newest submount.
func TestATenantWhoSearchesItsFileServersRootFindsOnlyItsOwnFiles(t *testing.T) {
	freshNode(t, usual)
	startPods(t, 1, 64, "touch /secret-of-the-neighbour && echo ready")
	useKataFile(t, "configuration.toml", "agent.kata.debug_console_enabled = true")
	tenant := runPod(t, nil)
	execIn(t, tenant.run(t, "exec sleep inf"), "touch /secret-of-my-own")
	search := func() string {
		return sh(t, `echo "find /run -name 'secret-*'" | fastiovctl exec %s | grep -o 'secret-of[a-z-]*' | sort | xargs`, tenant.id)
	}
	expectEqual(t, "what it finds", search(), "secret-of-my-own")

	// The control: the same search finds what the file server has for any other container.
	layer := sh(t, "dirname $(find /var/lib/containerd -name secret-of-the-neighbour)")
	tenant.run(t, "exec sleep inf", object{"mounts": []object{{"host_path": layer, "container_path": "/v", "readonly": true}}})
	expectEqual(t, "what it finds once the neighbour's layer is served", search(), "secret-of-my-own secret-of-the-neighbour")
}

func TestATenantCannotWriteTheGuestImageThatAllShare(t *testing.T) {
	freshNode(t, usual)
	// The host's cache of the file is what the guests map.
	const firstBlock = "head -c 4096 /usr/lib/fastiov/guest/root.erofs | md5sum"
	before := sh(t, firstBlock)
	const scribble = "insmod /modules/scribble.ko address=$(cat /sys/class/block/pmem0/device/resource) && echo stored"
	expectEqual(t, "what the tenant says", outputOf(t, runPod(t, privileged).run(t, scribble, privileged, withGuestModules)), "stored")
	expectEqual(t, "the image's first block", sh(t, firstBlock), before)
}

func TestATenantReceivesOnlyItsOwnVLAN(t *testing.T) {
	freshNode(t, usual)
	const own, other, untagged, frames = 77, 78, 0, 5
	useNetwork(t, object{"vlan": own})
	tenant := runPod(t, privileged).run(t, "exec sleep inf", privileged)
	const received = "cat /sys/class/net/eth0/statistics/rx_packets"
	before, err := strconv.Atoi(execIn(t, tenant, "sleep 3; "+received))
	must(t, err)
	wire := labFrames(t)
	// Its own come last, so that any of the others is counted by then.
	for _, vlan := range []byte{other, untagged, other, untagged, own} {
		for range frames {
			broadcastFrame(t, wire, vlan)
		}
	}
	after := execIn(t, tenant, "until [ $("+received+") -ge "+strconv.Itoa(before+frames)+" ]; do sleep 0.1; done; sleep 2; "+received)
	expectEqual(t, "packets received", after, strconv.Itoa(before+frames))
}

func TestTheReleaseHasNoneOfTheLabsSwitches(t *testing.T) {
	const search = `find %s -xdev \( -name labtool -o -name fastiov-lab -o -name 'skip_zeroing*' -o -name 'shared_device_set*' -o -name 'no_vectors*' -o -name 'unconfined*' \) | wc -l`
	expectEqual(t, "with the lab's extension", number(t, search, "/usr"), 7)
	folder := sh(t, "folder=$(mktemp -d); mount --read-only /dev/mapper/usr $folder; echo $folder")
	defer sh(t, "umount %s; rmdir %[1]s", folder)
	expectEqual(t, "in the release's own /usr", number(t, search, folder), 0)
	expectEqual(t, "fastiovd's switches", sh(t, "cd /sys/kernel/mm/fastiovd; echo $(find . -perm /222 -type f | sort)"), "./forget ./paused")
}
