package testpod

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
)

const imageName = "localhost/fastiov-probe:latest"

// emptyImage is in the format of "docker save". The container's one program is mounted from the host.
func emptyImage() ([]byte, error) {
	layer := make([]byte, 1024) // A tar archive's end.
	config := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, imageName)
	var image bytes.Buffer
	archive := tar.NewWriter(&image)
	for name, content := range map[string][]byte{"layer.tar": layer, "config.json": config, "manifest.json": manifest} {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return image.Bytes(), err
}
