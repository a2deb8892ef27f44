package containers

import (
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// sharedMounts are those that virtio-fs makes in the guest, at first use, for each root and volume.
type sharedMounts struct {
	lock    sync.Mutex
	volumes map[agentapi.ContainerID][]string
}

// hold has the volumes mounted in the agent's namespace, which each container's copies. Mounted in
// a container's own, a volume would be another file system there, with other locks, sockets and pages.
func (m *sharedMounts) hold(id agentapi.ContainerID, volumes []string) {
	m.lock.Lock()
	m.volumes[id] = volumes
	m.lock.Unlock()
	for _, volume := range volumes {
		// A file needs no mount, and crun reports any other failure.
		if folder, err := unix.Open(volume, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			_ = unix.Close(folder)
		}
	}
}

// release drops the mounts that only this container had, so that the host's can go too.
func (m *sharedMounts) release(id agentapi.ContainerID) {
	m.lock.Lock()
	defer m.lock.Unlock()
	unused := append([]string{filepath.Join(agentapi.ShareFolder, string(id), agentapi.RootFolder)}, m.volumes[id]...)
	delete(m.volumes, id)
	for _, others := range m.volumes {
		unused = slices.DeleteFunc(unused, func(volume string) bool { return slices.Contains(others, volume) })
	}
	for _, path := range unused {
		_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
}
