package config

import (
	"cmp"
	"regexp"
	"time"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

// Kubernetes joins the node to a cluster.
type Kubernetes struct {
	// Version is that of the kubelet extension.
	Version        string `toml:"version,omitempty"`
	Server         string `toml:"api_server,omitempty"`
	CACertificates string `toml:"ca_certificates,omitempty,multiline"`
	// Token is needed only until the node has its certificate.
	Token         string   `toml:"token,omitempty"`
	ClusterDNS    []string `toml:"cluster_dns,omitempty"`
	ClusterDomain string   `toml:"cluster_domain,omitempty"`
	NodeIP        []string `toml:"node_ip,omitempty"`
	Labels        []string `toml:"labels,omitempty"`
	ExtraPods     int      `toml:"extra_pods,omitempty"`
	DrainTimeout  string   `toml:"drain_timeout,omitempty"`
}

// On is true of a node that is to be in a cluster.
func (k Kubernetes) On() bool { return k.Server != "" }

// MaxPods is how many pods a node with so many VFs takes.
func (k Kubernetes) MaxPods(vfs int) int { return vfs + cmp.Or(k.ExtraPods, 16) }

// DrainLimit can't fail, as the parser has checked the value.
func (k Kubernetes) DrainLimit() time.Duration {
	limit, _ := time.ParseDuration(cmp.Or(k.DrainTimeout, "15m"))
	return limit
}

// Kata says which handlers answer to Kata's names.
type Kata struct {
	DisableAliases bool `toml:"disable_aliases,omitempty"`
	// Upstream is the version of an extension with Kata itself.
	Upstream string `toml:"upstream,omitempty"`
}

// KataAliases are other names of the handler fastiov.
var KataAliases = []string{"kata", "kata-qemu"}

// UpstreamHandler runs Kata itself.
const UpstreamHandler = "kata-upstream"

// Handlers lists those of containerd that are for users' pods.
func (h Host) Handlers() []string {
	handlers := []string{"fastiov", "runc"}
	if !h.Kata.DisableAliases {
		handlers = append(handlers, KataAliases...)
	}
	if h.Kata.Upstream != "" {
		handlers = append(handlers, UpstreamHandler)
	}
	if h.Dedicated.CPUs != "" {
		handlers = append(handlers, nodeapi.DedicatedHandler)
	}
	return handlers
}

const (
	acceptedServer    = `the API server's URL, such as "https://192.0.2.1:6443"`
	acceptedAuthority = `the cluster's ca.crt as PEM, between """ and """`
)

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

func kubernetesKeys(k *Kubernetes) []key {
	return []key{
		spelledKey("version", AcceptedVersion+", in quotes", &k.Version, spelling.Version),
		secret(spelledKey("api_server", acceptedServer, &k.Server, apiServer)),
		secret(spelledKey("ca_certificates", acceptedAuthority, &k.CACertificates, certificates)),
		secret(spelledKey("token", "a bootstrap token, as `kubeadm token create` prints it", &k.Token, func(text string) (string, bool) {
			return text, bootstrapToken.MatchString(text)
		})),
		listKey("cluster_dns", `IP addresses, such as "10.96.0.10"`, &k.ClusterDNS, words, spelling.IP),
		spelledKey("cluster_domain", `a domain, such as "cluster.local"`, &k.ClusterDomain, spelling.DNSName),
		listKey("node_ip", "one of the node's IP addresses, or one of each family", &k.NodeIP, words, spelling.IP),
		listKey("labels", `labels that a kubelet may give itself, such as "example.com/rack=4"`, &k.Labels, words, spelling.NodeLabel),
		countKey("extra_pods", &k.ExtraPods, 1000),
		spelledKey("drain_timeout", `a time from "1s" to "24h", such as "30m"`, &k.DrainTimeout, timeOfAtLeast(time.Second)),
	}
}

func kataKeys(k *Kata) []key {
	return []key{switchKey("disable_aliases", &k.DisableAliases), spelledKey("upstream", AcceptedVersion+", in quotes", &k.Upstream, spelling.Version)}
}

func apiServer(text string) (string, bool) {
	address, ok := mirrorURL(text)
	u, _ := spelling.WebURL(address, "")
	return address, ok && u.Scheme == "https"
}

func (p *parser) checkKubernetes() {
	k := p.config.Host.Kubernetes
	if (Host{Kubernetes: k}).String() == "" {
		return
	}
	for _, required := range [][3]string{
		{"version", k.Version, `that of the kubelet extension, such as "1.34.3"`}, {"api_server", k.Server, acceptedServer}, {"ca_certificates", k.CACertificates, acceptedAuthority},
	} {
		if required[1] == "" {
			p.refuse("kubernetes."+required[0], "missing; accepted: %s", required[2])
		}
	}
	if len(k.NodeIP) > 2 {
		p.refuse("kubernetes.node_ip", "%d addresses are refused; accepted: one, or one of each family", len(k.NodeIP))
	}
}
