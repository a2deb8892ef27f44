package strays

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestOnlyAPodsNamespaceThatWasNeverSetUpIsRemoved(t *testing.T) {
	// The thread and its namespaces end with the test.
	runtime.LockOSThread()
	folder := t.TempDir()
	err := errors.Join(unix.Unshare(unix.CLONE_NEWNS), unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), os.Chdir(folder), os.WriteFile("cni-unmounted", nil, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for name, up := range map[string]bool{"cni-running": true, "cni-stray": false, "operators": false} {
		err := errors.Join(unix.Unshare(unix.CLONE_NEWNET), os.WriteFile(name, nil, 0o600), unix.Mount("/proc/thread-self/ns/net", name, "", unix.MS_BIND, ""))
		if err == nil && up {
			err = netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})
		}
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = unix.Unmount(name, unix.MNT_DETACH) }()
	}

	err = Remove(".")
	if left, _ := filepath.Glob("*"); err != nil || !slices.Equal(left, []string{"cni-running", "operators"}) {
		t.Errorf("%v are left: %v", left, err)
	}
}
