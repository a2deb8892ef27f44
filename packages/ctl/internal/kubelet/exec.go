package kubelet

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// Exec turns this process into a kubelet that sees no huge pages. It would take them off the memory that it offers,
// and allow none to a pod that has not asked for them.
//
// systemd can hide a folder too, but then no mount of kubelet's would reach containerd.
func Exec(arguments []string) error {
	// The namespace is this thread's.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/sys", "", unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keeping changes to /sys from the host: %w", err)
	}
	folders, _ := filepath.Glob("/sys/devices/system/node/node*/hugepages") // The pattern is well formed.
	for _, folder := range append(folders, "/sys/kernel/mm/hugepages") {
		if err := unix.Mount("hidden", folder, "tmpfs", unix.MS_RDONLY, "size=4k"); err != nil {
			return fmt.Errorf("hiding %s: %w", folder, err)
		}
	}
	const program = "/usr/bin/kubelet"
	return fmt.Errorf("running %s: %w", program, unix.Exec(program, append([]string{program}, arguments...), os.Environ()))
}
