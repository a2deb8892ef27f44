package share

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/containerd/containerd/v2/core/mount"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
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

// addVolume returns where the file server sees the volume.
func addVolume(t *testing.T, s *Share, container string, volume Volume) string {
	t.Helper()
	path, err := s.AddVolume(container, volume, "")
	must(t, err)
	return filepath.Join(s.view, filepath.Base(path))
}

func expectEmpty(t *testing.T, s *Share) {
	t.Helper()
	if left, _ := os.ReadDir(s.view); len(left) != 0 {
		t.Errorf("the guest still sees %v", left)
	}
}

func TestAGuestCanWriteInItsVolumesAndNowhereElse(t *testing.T) {
	volume, s := t.TempDir(), newShare(t)
	_, err := s.AddRoot("c", nil)
	must(t, err)
	writable, readOnly := addVolume(t, s, "c", Volume{Source: volume}), addVolume(t, s, "c", Volume{Source: volume, ReadOnly: true})
	must(t, os.WriteFile(filepath.Join(writable, "file"), nil, 0o600))
	for _, folder := range []string{readOnly, filepath.Join(s.view, "c"), s.view} {
		if err := os.Symlink("/etc", filepath.Join(folder, "link")); !errors.Is(err, unix.EROFS) {
			t.Errorf("%s: got %v", folder, err)
		}
	}

	must(t, s.Remove("c"))
	expectEmpty(t, s)
	_, err = os.Stat(filepath.Join(volume, "file"))
	must(t, err)
}

func TestTheFileServerCannotOpenADeviceThatAnImageOrAVolumeBrings(t *testing.T) {
	source, s := t.TempDir(), newShare(t)
	must(t, unix.Mount("image", source, "tmpfs", 0, ""))
	defer func() { must(t, unix.Unmount(source, 0)) }()
	must(t, unix.Mknod(source+"/null", unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	must(t, os.WriteFile(source+"/null", nil, 0))

	_, err := s.AddRoot("c", []mount.Mount{{Type: "bind", Source: source, Options: []string{"rbind"}}})
	must(t, err)
	for _, folder := range []string{filepath.Join(s.view, "c", agentapi.RootFolder), addVolume(t, s, "c", Volume{Source: source})} {
		if _, err := os.ReadFile(folder + "/null"); !errors.Is(err, unix.EACCES) {
			t.Errorf("%s: got %v", folder, err)
		}
	}
	must(t, s.Remove("c"))
	expectEmpty(t, s)
}

func TestContainersShareOneMountOfAVolumeUntilTheLastHasGone(t *testing.T) {
	volume, s := Volume{Source: t.TempDir()}, newShare(t)
	first, second := addVolume(t, s, "a", volume), addVolume(t, s, "b", volume)
	if first != second {
		t.Errorf("one has %s, and the other %s", first, second)
	}
	must(t, s.Remove("a"))
	must(t, os.WriteFile(filepath.Join(second, "file"), nil, 0o600))
	must(t, s.Remove("b"))
	expectEmpty(t, s)
}

func TestALaterContainerSeesASourceThatWasReplaced(t *testing.T) {
	volume, s := Volume{Source: filepath.Join(t.TempDir(), "file")}, newShare(t)
	for _, container := range []string{"old", "new"} {
		must(t, os.WriteFile(volume.Source+".next", []byte(container), 0o600))
		must(t, os.Rename(volume.Source+".next", volume.Source))
		if text, err := os.ReadFile(addVolume(t, s, container, volume)); string(text) != container {
			t.Errorf("%s: got %q, %v", container, text, err)
		}
	}
}

func TestOnlyTheOutermostWritableMountsBelowAnOrdinaryFolderAreShared(t *testing.T) {
	folder, s := t.TempDir(), newShare(t)
	for _, name := range []string{"", "/open", "/open/inner", "/shut", "/shut/open", "/shut/hidden/mount", "/shut/hidden"} {
		must(t, errors.Join(os.MkdirAll(folder+name, 0o700), unix.Mount("test", folder+name, "tmpfs", 0, "")))
	}
	defer func() { must(t, unix.Unmount(folder, unix.MNT_DETACH)) }()
	for _, name := range []string{"/shut", "/shut/hidden"} {
		must(t, unix.Mount("", folder+name, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	}
	for source, want := range map[string][]string{folder: {"open", "shut/open"}, "/": nil, "/dev": nil} {
		if got, err := WritableBelow(source); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", source, got, err)
		}
	}

	must(t, os.WriteFile(addVolume(t, s, "c", Volume{Source: folder, Below: "shut/open"})+"/file", nil, 0o600))
	// What a tenant could put in the place of a mount's parent.
	must(t, os.Symlink("open", folder+"/link"))
	if _, err := s.AddVolume("c", Volume{Source: folder, Below: "link/inner"}, ""); !errors.Is(err, unix.ELOOP) {
		t.Errorf("through a link: %v", err)
	}
	must(t, s.Remove("c"))
}
