package share

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
)

// MakeMountPoints adds to a container's root what its mounts need, given in the guest's terms. crun would do it, with up to
// nine round trips to the host for each. It still does where this fails, as at a link that leaves the root, and reports why.
func (s *Share) MakeMountPoints(container string, mounts []specs.Mount) {
	root, err := os.OpenRoot(s.RootOf(container))
	if err != nil {
		return
	}
	defer root.Close()
	var earlier []string
	for _, mount := range mounts {
		point := "." + path.Join("/", mount.Destination)
		if slices.ContainsFunc(earlier, func(outer string) bool { return strings.HasPrefix(point, outer+"/") }) {
			continue
		}
		earlier = append(earlier, point)
		if !s.isFile(mount.Source) {
			_ = root.MkdirAll(point, 0o755)
		} else if root.MkdirAll(path.Dir(point), 0o755) == nil {
			// Exclusive, so that nothing of the image's is ever opened.
			if file, err := root.OpenFile(point, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
				_ = file.Close()
			}
		}
	}
}

// isFile says whether the source of a mount in the guest is a file.
func (s *Share) isFile(source string) bool {
	if volume, shared := strings.CutPrefix(source, agentapi.ShareFolder+"/"); shared {
		info, err := os.Stat(path.Join(s.staging, volume))
		return err == nil && !info.IsDir()
	}
	return path.Dir(source) == agentapi.PodFolder && path.Base(source) != "shm"
}
