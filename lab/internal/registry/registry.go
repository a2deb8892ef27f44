// Package registry gives a lab node stand-ins for the images that it would pull from outside. Each is busybox, with a layer of its own.
package registry

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Image is how a stand-in differs from busybox.
type Image struct {
	User    string
	Command []string
	// Files are by their paths, with no slash first.
	Files map[string]File
}

// File is a regular file of root's.
type File struct {
	Text string
	Mode int64
}

// Registry has an image under every name.
type Registry struct {
	busybox []byte
	choose  func(name, tag string) Image
	blobs   sync.Map
}

// New reads the lab's busybox image from a checkout. choose gets the last part of an image's name, and the pause image is known already.
func New(checkout string, choose func(name, tag string) Image) (*Registry, error) {
	file, err := os.Open(path.Join(checkout, "out/lab-extension/usr/share/fastiov-lab/images/busybox.tar"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for busybox's layer: %w", err)
		}
		if header.Name == "layer.tar" {
			layer, err := io.ReadAll(archive)
			return &Registry{busybox: layer, choose: choose}, err
		}
	}
}

// Use is a script that has a node ask the registry at an address for every image, whatever host its name has.
func Use(address string) string {
	return fmt.Sprintf(`mkdir -p /etc/containerd/certs.d/_default; echo 'server = "http://%s"' >/etc/containerd/certs.d/_default/hosts.toml`, address)
}

const mediaPrefix = "application/vnd.oci.image."

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	repository, reference := path.Split(request.URL.Path)
	if path.Base(repository) == "manifests" {
		if !strings.HasPrefix(reference, "sha256:") {
			reference = r.manifest(path.Base(path.Dir(path.Clean(repository))), reference)
		}
		w.Header().Set("Content-Type", mediaPrefix+"manifest.v1+json")
	}
	blob, known := r.blobs.Load(reference)
	if !known {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Docker-Content-Digest", reference)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(blob.([]byte)))
}

type object = map[string]any

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

func (r *Registry) store(kind string, blob []byte) descriptor {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
	r.blobs.Store(digest, blob)
	return descriptor{mediaPrefix + kind, digest, len(blob)}
}

// manifest returns its digest.
func (r *Registry) manifest(name, tag string) string {
	// A spec of critest's looks for a process named sleep.
	image := Image{Command: []string{"busybox", "sleep", "inf"}, Files: map[string]File{"pause-" + tag: {}}}
	if name != "pause" {
		image = r.choose(name, tag)
	}
	// Neither an archive nor JSON can fail in memory.
	var own bytes.Buffer
	archive := tar.NewWriter(&own)
	for _, name := range slices.Sorted(maps.Keys(image.Files)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: image.Files[name].Mode, Size: int64(len(image.Files[name].Text))})
		_, _ = io.WriteString(archive, image.Files[name].Text)
	}
	_ = archive.Close()
	layers := []descriptor{r.store("layer.v1.tar", r.busybox), r.store("layer.v1.tar", own.Bytes())}
	config, _ := json.Marshal(object{
		"architecture": "amd64", "os": "linux", "config": object{"Env": []string{"PATH=/bin"}, "User": image.User, "Cmd": image.Command},
		"rootfs": object{"type": "layers", "diff_ids": []string{layers[0].Digest, layers[1].Digest}},
	})
	manifest, _ := json.Marshal(object{"schemaVersion": 2, "mediaType": mediaPrefix + "manifest.v1+json", "config": r.store("config.v1+json", config), "layers": layers})
	return r.store("", manifest).Digest
}
