package share

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// Volume is a file or folder of the host.
type Volume struct {
	Source string
	// Below names one of WritableBelow(Source), to be shared in its place.
	Below string
	// ReadOnly is enforced by the host, since the guest cannot be trusted to.
	ReadOnly bool
	// FollowsHost lets in what the host mounts below Source later, which is as writable as the host made it.
	FollowsHost bool
}

// volumeKey has the source's inode beside its path, so that a later container sees a source that was replaced.
type volumeKey struct {
	Volume
	device, inode uint64
}

// mountedVolume serves every container that asks for the same. With a mount for each, the guest would
// have two inodes for one file, and the containers would share no lock, socket, pipe or mapped page.
type mountedVolume struct {
	name       string
	containers map[string]bool
}

// AddVolume shares a volume with a container, and returns its path in the guest. A name is given if the guest has arrived with it.
func (s *Share) AddVolume(container string, volume Volume, name string) (string, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	mounted, err := s.findOrMount(volume, name)
	if err != nil {
		return "", fmt.Errorf("sharing %s: %w", volume.Source, err)
	}
	mounted.containers[container] = true
	return filepath.Join(agentapi.ShareFolder, mounted.name), nil
}

func (s *Share) findOrMount(volume Volume, name string) (*mountedVolume, error) {
	key := volumeKey{Volume: volume}
	if volume.Below != "" {
		fd, err := openWritableMount(volume.Source, volume.Below)
		if err != nil {
			return nil, err
		}
		defer unix.Close(fd)
		volume.Source = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	var source unix.Stat_t
	if err := unix.Stat(volume.Source, &source); err != nil {
		return nil, err
	}
	key.device, key.inode = source.Dev, source.Ino
	if mounted, known := s.volumes[key]; known {
		if name != "" && name != mounted.name {
			return nil, errors.New("two of the pod's volumes are one on this node")
		}
		return mounted, nil
	}
	if name == "" {
		// No container's id begins so. No name is used twice, as the guest may remember it.
		s.namesUsed++
		name = "_volume" + strconv.Itoa(s.namesUsed)
	} else if !strings.HasPrefix(name, "_volume") || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%.64q is no volume's name", name)
	}
	if err := mountVolume(volume, source.Mode, filepath.Join(s.staging, name)); err != nil {
		return nil, err
	}
	s.volumes[key] = &mountedVolume{name, map[string]bool{}}
	return s.volumes[key], nil
}

// VolumesMade counts the names that volumes have had.
func (s *Share) VolumesMade() int {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.namesUsed
}

// SkipVolumes is for a guest that arrives, and may remember so many names.
func (s *Share) SkipVolumes(made int) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.namesUsed = made
}

func mountVolume(volume Volume, mode uint32, target string) (err error) {
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		err = os.Mkdir(target, 0o755)
	case unix.S_IFREG:
		err = os.WriteFile(target, nil, 0o644)
	default:
		err = errors.New("a guest can be given files and folders, but no socket, pipe or device of the host")
	}
	if err != nil {
		return err
	}
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if volume.FollowsHost {
		attributes.Propagation = unix.MS_SLAVE
	}
	if volume.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := bind(volume.Source, target, attributes); err != nil {
		return errors.Join(err, os.Remove(target))
	}
	return nil
}

// releaseVolumes unmounts those of a container's volumes that no other container has.
func (s *Share) releaseVolumes(container string) (err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for key, mounted := range s.volumes {
		if delete(mounted.containers, container); len(mounted.containers) == 0 {
			delete(s.volumes, key)
			err = errors.Join(err, removeMount(filepath.Join(s.staging, mounted.name)))
		}
	}
	return err
}
