package share

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// contents lists a tree, with a slash after each folder.
func contents(folder string) string {
	var names []string
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() {
			name += "/"
		}
		names = append(names, name)
		return nil
	})
	return strings.Join(names[1:], " ")
}

func shareWithRoot(t *testing.T) (*Share, string) {
	s := &Share{staging: t.TempDir()}
	for _, folder := range []string{"c/root", "c/folder"} {
		must(t, os.MkdirAll(filepath.Join(s.staging, folder), 0o755))
	}
	must(t, os.WriteFile(filepath.Join(s.staging, "c/file"), nil, 0o644))
	return s, filepath.Join(s.staging, "c/root")
}

func TestAMountPointIsOfItsSourcesKindAndNeverUnderAnotherMount(t *testing.T) {
	s, root := shareWithRoot(t)
	s.MakeMountPoints("c", []specs.Mount{
		{Destination: "/dev/", Source: "tmpfs"}, {Destination: "/dev/pts", Source: "devpts"}, {Destination: "/etc/hosts", Source: "/run/pod/hosts"},
		{Destination: "/a/file", Source: "/run/share/c/file"}, {Destination: "a/folder", Source: "/run/share/c/folder"}, {Destination: "/shm", Source: "/run/pod/shm"},
	})
	if got := contents(root); got != "a/ a/file a/folder/ dev/ etc/ etc/hosts shm/" {
		t.Errorf("got %s", got)
	}
}

func TestNoLinkInAnImageLeadsAMountPointOutOfItsRoot(t *testing.T) {
	s, root := shareWithRoot(t)
	outside := filepath.Join(s.staging, "c/folder")
	var mounts []specs.Mount
	for name, target := range map[string]string{"absolute": outside, "relative": "../folder", "dangling": outside + "/new"} {
		must(t, os.Symlink(target, filepath.Join(root, name)))
		for _, destination := range []string{name + "/new", name, "../folder/new"} {
			mounts = append(mounts, specs.Mount{Destination: destination, Source: "tmpfs"}, specs.Mount{Destination: destination, Source: "/run/pod/hosts"})
		}
	}
	s.MakeMountPoints("c", mounts)
	if got := contents(outside); got != "" {
		t.Errorf("made %s", got)
	}
}
