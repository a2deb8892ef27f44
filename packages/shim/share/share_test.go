package share

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newShare gives the test's thread a mount namespace of its own, which ends with the test.
func newShare(t *testing.T) *Share {
	runtime.LockOSThread()
	folder := t.TempDir()
	must(t, unix.Unshare(unix.CLONE_NEWNS))
	s, err := New(folder)
	must(t, err)
	t.Cleanup(func() {
		must(t, errors.Join(unix.Unmount(s.view, unix.MNT_DETACH), unix.Unmount(s.staging, unix.MNT_DETACH)))
	})
	return s
}

func TestAGuestCanWriteInItsVolumesAndNowhereElse(t *testing.T) {
	volume, s := t.TempDir(), newShare(t)
	must(t, os.Mkdir(filepath.Join(s.staging, "c"), 0o755))
	for name, readOnly := range map[string]bool{"rw": false, "ro": true} {
		_, err := s.AddVolume("c", name, Volume{Source: volume, ReadOnly: readOnly})
		must(t, err)
	}
	must(t, os.WriteFile(filepath.Join(s.view, "c/rw/file"), nil, 0o600))
	for _, path := range []string{"c/ro/link", "c/link", "link"} {
		if err := os.Symlink("/etc", filepath.Join(s.view, path)); !errors.Is(err, unix.EROFS) {
			t.Errorf("%s: got %v", path, err)
		}
	}

	must(t, s.Remove("c"))
	if left, _ := os.ReadDir(s.view); len(left) != 0 {
		t.Errorf("the guest still sees %v", left)
	}
	_, err := os.Stat(filepath.Join(volume, "file"))
	must(t, err)
}
