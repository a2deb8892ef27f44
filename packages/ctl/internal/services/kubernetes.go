package services

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/pelletier/go-toml/v2"

	"fastiov/packages/internal/config"
)

const (
	handlersFile = Folder + "/containerd.d/handlers.toml"
	kubeletFile  = "/run/systemd/system/kubelet.service.d/50-node-toml.conf"
	kataFile     = "/run/systemd/system/fastiov-kata.service.d/50-node-toml.conf"

	clusterNetworks = "/etc/cni/net.d"
	ownBridge       = clusterNetworks + "/90-bridge.conflist"
)

type table = map[string]any

// handlers adds to packages/containerd/containerd.toml.
func handlers(h config.Host) string {
	runtimes, cri := table{}, table{}
	if !h.Kata.DisableAliases {
		for _, name := range config.KataAliases {
			runtimes[name] = table{
				"runtime_type": "io.containerd.kata.v2", "sandboxer": "shim", "disable_pause_image_pull": true, "privileged_without_host_devices": true,
			}
		}
	}
	if h.Kata.Upstream != "" {
		upstream := table{
			"runtime_type": "io.containerd.kata-upstream.v2", "privileged_without_host_devices": true, "pod_annotations": []string{"io.katacontainers.*"},
			"options": table{"ConfigPath": "/usr/lib/kata-upstream/configuration.toml"},
		}
		if runtimes[config.UpstreamHandler] = upstream; !h.Kubernetes.On() {
			upstream["cni_conf_dir"] = "/etc/cni/kata-upstream.d"
		}
	}
	containerd := table{"runtimes": runtimes}
	if cri["containerd"] = containerd; h.Kubernetes.On() {
		// The cluster's own pods name no handler, and many need the host's network.
		containerd["default_runtime_name"], cri["cni"] = "runc", table{"conf_dir": clusterNetworks}
	}
	text, _ := toml.Marshal(table{"version": 3, "plugins": table{"io.containerd.cri.v1.runtime": cri}}) // Text and switches can't fail.
	return string(text)
}

func kubeletFiles(h config.Host) files {
	if !h.Kubernetes.On() {
		return nil
	}
	// A digest, since any user can read a drop-in, and the token is a secret.
	settings := config.Host{Kubernetes: h.Kubernetes, Kata: h.Kata, Node: config.Identity{Hostname: h.Node.Hostname}}
	return switchOn(kubeletFile, "the digest of [kubernetes]", fmt.Sprintf("%x", sha256.Sum256([]byte(settings.String()))))
}

func kataFiles(h config.Host) files { return switchOn(kataFile, "kata.upstream", h.Kata.Upstream) }

// parkOwnBridge keeps a node in a cluster from being ready, and giving pods addresses, before the cluster's network is installed.
// It is the one change outside /run, as that folder is the cluster's to write in.
func (s System) parkOwnBridge(h config.Host) error {
	from, to := s.Root+ownBridge+".off", s.Root+ownBridge
	if h.Kubernetes.On() {
		from, to = to, from
	}
	if err := os.Rename(from, to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
