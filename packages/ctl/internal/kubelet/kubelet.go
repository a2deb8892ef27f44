// Package kubelet configures kubelet for a node whose pods live in huge pages, and starts it.
package kubelet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/spelling"
)

const (
	// Folder has what is written afresh for each start.
	Folder = "/run/fastiov/kubelet"
	// CertificatePath has the node's certificate and key, once it has joined.
	CertificatePath = "/var/lib/kubelet/pki/kubelet-client-current.pem"

	authorityPath = Folder + "/ca.crt"
	dropInFolder  = "/etc/kubernetes/kubelet.conf.d"
	// hardMargin is kubelet's own default. softMargin is the host's free memory below which pods are evicted.
	hardMargin, softMargin = 100 * spelling.MiB, 150 * spelling.MiB
)

// Node is what kubelet's settings follow from.
type Node struct {
	// Root comes before every path.
	Root   string
	Config config.Config
	VFs    int
	Memory Memory
	// Dedicated lists the CPUs that this boot has set aside.
	Dedicated string
}

type object = map[string]any

// Prepare writes kubelet's files, and returns its arguments.
func (n Node) Prepare() ([]string, error) {
	k := n.Config.Host.Kubernetes
	documents := map[string]object{
		"config.json": n.withCPUs(n.settings()),
		"kubeconfig":  kubeconfig(k, object{"client-certificate": CertificatePath, "client-key": CertificatePath}),
	}
	arguments := []string{
		"--config=" + Folder + "/config.json", "--config-dir=" + dropInFolder, "--kubeconfig=" + Folder + "/kubeconfig",
		"--node-labels=" + strings.Join(n.labels(), ","),
	}
	if k.Token != "" {
		documents["bootstrap"] = kubeconfig(k, object{"token": k.Token})
		arguments = append(arguments, "--bootstrap-kubeconfig="+Folder+"/bootstrap")
	} else if _, err := os.Stat(n.Root + CertificatePath); err != nil {
		return nil, errors.New("the node has not joined the cluster yet, and so needs kubernetes.token")
	}
	if len(k.NodeIP) > 0 {
		arguments = append(arguments, "--node-ip="+strings.Join(k.NodeIP, ","))
	}
	err := errors.Join(n.forgetCPUs(), os.RemoveAll(n.Root+Folder), os.MkdirAll(n.Root+Folder, 0o700), os.MkdirAll(n.Root+dropInFolder, 0o755))
	for name, document := range documents {
		text, _ := json.MarshalIndent(document, "", "  ") // Text and numbers can't fail.
		err = errors.Join(err, atomicfile.Write(n.Root+Folder+"/"+name, text))
	}
	return arguments, errors.Join(err, atomicfile.Write(n.Root+authorityPath, []byte(k.CACertificates)))
}

func kubeconfig(k config.Kubernetes, user object) object {
	named := func(kind string, value object) []object { return []object{{"name": "default", kind: value}} }
	return object{
		"apiVersion": "v1", "kind": "Config", "current-context": "default",
		"clusters": named("cluster", object{"server": k.Server, "certificate-authority": authorityPath}),
		"users":    named("user", user),
		"contexts": named("context", object{"cluster": "default", "user": "default"}),
	}
}

// labels include those that manifests written for Kata and for the SR-IOV operator select by.
func (n Node) labels() []string {
	host := n.Config.Host
	labels := []string{"fastiov.io/runtime=true"}
	if !host.Kata.DisableAliases {
		labels = append(labels, "katacontainers.io/kata-runtime=true")
	}
	if n.VFs > 0 {
		labels = append(labels, "feature.node.kubernetes.io/network-sriov.capable=true")
	}
	return append(labels, host.Kubernetes.Labels...)
}

func (n Node) settings() object {
	k := n.Config.Host.Kubernetes
	quantity := func(bytes int64) string { return strconv.FormatInt(max(bytes, 0), 10) }
	return object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"authentication":     object{"x509": object{"clientCAFile": authorityPath}},
		"rotateCertificates": true,
		"clusterDNS":         k.ClusterDNS, "clusterDomain": cmp.Or(k.ClusterDomain, "cluster.local"),
		"containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock", "cgroupDriver": "systemd",
		"runtimeRequestTimeout": fmt.Sprint(2 * max(n.Config.Timeouts.Start, config.Default().Timeouts.Start)),
		"staticPodPath":         "/etc/kubernetes/manifests",
		// The default is in /usr.
		"volumePluginDir": "/var/lib/kubelet/volume-plugins",
		"maxPods":         k.MaxPods(n.VFs),

		// What is left, and so allocatable, is the guests' pool.
		"systemReserved": object{"memory": quantity(n.Memory.Total - n.Memory.Pool - hardMargin)},
		"evictionHard": object{
			"memory.available": quantity(hardMargin),
			"nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%", "imagefs.inodesFree": "5%",
		},
		// kubelet counts the pool and the kernel's own as available. A hard threshold above those would also be taken off what is allocatable.
		"evictionSoft":              object{"memory.available": quantity(n.Memory.Pool + n.Memory.Kernel + softMargin)},
		"evictionSoftGracePeriod":   object{"memory.available": "5s"},
		"evictionMaxPodGracePeriod": 30,
	}
}
