// Package boot turns a fresh kernel into a pod: its file systems, its name and its settings.
package boot

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/hugepages"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

type fileSystem struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mount(fileSystems ...fileSystem) error {
	for _, fs := range fileSystems {
		if err := os.MkdirAll(fs.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(fs.source, fs.target, fs.kind, fs.flags, fs.options); err != nil {
			return fmt.Errorf("mounting %s: %w", fs.target, err)
		}
	}
	return nil
}

// Prepare makes what any guest needs, whichever pod it will serve.
func Prepare() error {
	err := mount(
		fileSystem{"proc", "/proc", "proc", inert, ""},
		fileSystem{"sysfs", "/sys", "sysfs", inert, ""},
		fileSystem{"cgroup2", "/sys/fs/cgroup", "cgroup2", inert, "nsdelegate"},
		fileSystem{"tmpfs", "/run", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=755"},
		fileSystem{"shm", agentapi.PodFolder + "/shm", "tmpfs", inert, "mode=1777,size=64m"},
	)
	if err != nil {
		return err
	}
	// Containers inherit this. The hard limit is systemd's, as under runc: the kernel's own is 4096.
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 4096, Max: 512 << 10}); err != nil {
		return fmt.Errorf("raising the limit on open files: %w", err)
	}
	const loopbackIndex = 1
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
		return fmt.Errorf("raising the loopback interface: %w", err)
	}
	return nil
}

// Setup makes the guest this pod's. The guest's own network, IPC and UTS namespaces are the pod's.
func Setup(pod agentapi.Pod) error {
	begin := mountShare
	if pod.Claim != nil {
		begin = func() error { return takeClaim(*pod.Claim) }
	}
	if err := begin(); err != nil {
		return err
	}
	for name, text := range pod.Files {
		if err := os.WriteFile(filepath.Join(agentapi.PodFolder, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	if err := unix.Sethostname([]byte(pod.Hostname)); err != nil {
		return fmt.Errorf("setting the host name to %q: %w", pod.Hostname, err)
	}
	if err := reserveHugePages(pod.HugePages); err != nil {
		return err
	}
	return SetSysctls(pod.Sysctls)
}

func reserveHugePages(pages int) error {
	if pages == 0 {
		return nil
	}
	const file = "/proc/sys/vm/nr_hugepages"
	got, err := hugepages.Reserve(pages, func() (int, error) {
		if err := os.WriteFile(file, []byte(strconv.Itoa(pages)), 0); err != nil {
			return 0, err
		}
		text, err := os.ReadFile(file)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(string(text)))
	})
	if err == nil && got < pages {
		return fmt.Errorf("the guest has room for %d of its %d huge pages: raise the pod's memory limit", got, pages)
	}
	return err
}

func mountShare() error {
	if err := mount(fileSystem{agentapi.ShareTag, agentapi.ShareFolder, "virtiofs", unix.MS_NODEV, ""}); err != nil {
		return err
	}
	if err := readFurtherAhead(); err != nil {
		return fmt.Errorf("setting the shared folder's read-ahead: %w", err)
	}
	return nil
}

// readFurtherAhead lets a program load in fewer round trips to the host. One request holds 496 KiB at most.
func readFurtherAhead() error {
	// This also waits for the host's first answer, which would put the default back.
	var share unix.Stat_t
	if err := unix.Stat(agentapi.ShareFolder, &share); err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(share.Dev), unix.Minor(share.Dev)), []byte("496"), 0)
}

// SetSysctls writes kernel settings, in the order of their names.
func SetSysctls(sysctls map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(sysctls)) {
		if err := setSysctl(name, sysctls[name]); err != nil {
			return fmt.Errorf("setting sysctl %q to %q: %w", name, sysctls[name], err)
		}
	}
	return nil
}

func setSysctl(name, value string) error {
	path := sysctlPath(name)
	if !filepath.IsLocal(path) {
		return os.ErrNotExist
	}
	file, err := os.OpenFile(filepath.Join("/proc/sys", path), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// sysctlPath follows sysctl.d(5): if the first separator is a dot, dots and slashes change places.
func sysctlPath(name string) string {
	if first := strings.IndexAny(name, "./"); first >= 0 && name[first] == '/' {
		return name
	}
	return strings.NewReplacer(".", "/", "/", ".").Replace(name)
}
