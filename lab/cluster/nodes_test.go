//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"fastiov/lab/internal/pair"
	"fastiov/lab/internal/registry"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const (
	poolMiB = 1024
	// serverAddress has the images, the releases and the programs.
	serverAddress = machine.Gateway + ":8000"
)

func startCluster(t *testing.T) *cluster {
	first, second := pair.Open(t)
	c := &cluster{folder: t.TempDir(), nodes: [2]member{{first, "node1", "10.244.1"}, {second, "node2", "10.244.2"}}}
	pair.Boot(t, first, second, func(ctx context.Context, m pair.Member) error {
		options := machine.Options{MemoryBytes: 3 << 30, Config: fmt.Appendf(nil, "[memory]\nhuge_pages = '%dMiB'\n", poolMiB), Progress: os.Stdout}
		if m.Lab == first.Lab {
			options.NUMANodes = 2
		}
		return m.Lab.Up(ctx, options)
	})
	t.Cleanup(func() {
		for _, m := range c.nodes {
			journal, _ := m.Run(pair.Bounded(t), "journalctl --no-pager", nil)
			_ = os.WriteFile("../../out/kubernetes/"+m.name+".log", []byte(journal), 0o644)
		}
	})
	c.serveFiles(t)
	c.startControlPlane(t)
	c.onBoth(t, func(ctx context.Context, m member) error {
		if _, err := m.Run(ctx, registry.Use(serverAddress), nil); err != nil {
			return err
		}
		return c.configure(ctx, m, "")
	})
	for _, m := range c.nodes {
		c.await(t, "cni plugin not initialized", "%s", field("node "+m.name, `.status.conditions[?(@.type=="Ready")].message`))
	}
	c.installNetworks(t)
	c.await(t, "[True True]", "%s", field("nodes", `.items[*].status.conditions[?(@.type=="Ready")].status`))
	return c
}

func (c *cluster) onBoth(t *testing.T, work func(context.Context, member) error) {
	t.Helper()
	both, ctx := errgroup.WithContext(pair.Bounded(t))
	for _, m := range c.nodes {
		both.Go(func() error { return work(ctx, m) })
	}
	pair.Must(t, both.Wait())
}

func (c *cluster) serveFiles(t *testing.T) {
	images, err := registry.New("../..", func(string, string) registry.Image { return registry.Image{} })
	pair.Must(t, err)
	mux := http.NewServeMux()
	mux.Handle("/v2/", images)
	for prefix, folder := range map[string]string{"/releases/": *source, "/programs/": *programs, "/control/": c.folder} {
		mux.Handle(prefix, http.StripPrefix(prefix, http.FileServer(http.Dir(folder))))
	}
	_, err = c.nodes[0].Lab.Serve(8000, mux)
	pair.Must(t, err)
}

func kubeletVersion() string {
	files, _ := filepath.Glob(*source + "/kubelet_*.raw")
	return strings.TrimSuffix(strings.TrimPrefix(filepath.Base(files[0]), "kubelet_"), ".raw")
}

// configure applies a node.toml that ends with more keys of [update].
func (c *cluster) configure(ctx context.Context, m member, update string) error {
	_, err := m.Run(ctx, "fastiovctl config apply -", strings.NewReader(fmt.Sprintf(`
		timeouts = {start = "10m", call = "5m", hang = "20m"}
		memory.huge_pages = "%dMiB"
		node.hostname = %q
		[kubernetes]
		version = %q
		api_server = %q
		ca_certificates = %q
		token = "abcdef.0123456789abcdef"
		cluster_dns = "10.96.0.10"
		labels = "example.com/rack=4"
		[update]
		source = "http://%s/releases"
		%s`, poolMiB, m.name, kubeletVersion(), apiServer, c.authority, serverAddress, update)))
	return err
}

// installNetworks does what the DaemonSets of a routed cluster network, of Multus, of whereabouts and of kube-proxy would.
func (c *cluster) installNetworks(t *testing.T) {
	definitions := ""
	for _, name := range []string{"fast", "written-for-sriov-cni", "alone"} {
		definitions += fmt.Sprintf("echo %s >multinet/%s.json\n", node.Quote(c.sh(t, "kubectl get network-attachment-definitions %s -o json", name)), name)
	}
	for _, m := range c.nodes {
		c.sh(t, "ip route add %s.0/24 via %s", m.subnet, m.Lab.Address())
	}
	c.onBoth(t, func(ctx context.Context, m member) error {
		bridge := fmt.Sprintf(`{"cniVersion": "1.0.0", "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
			"ipam": {"type": "host-local", "subnet": "%s.0/24"}}`, m.subnet)
		_, err := m.Run(ctx, fmt.Sprintf(`get() { busybox wget -qO $2 http://%s/$1; chmod +x $2; }
			get programs/whereabouts /opt/cni/bin/whereabouts; get programs/kube-proxy /opt/kube-proxy; get control/kubeconfig /opt/kubeconfig
			systemd-run --quiet --unit kube-proxy /opt/kube-proxy --kubeconfig /opt/kubeconfig --proxy-mode nftables --conntrack-max-per-core 0
			cd /etc/cni; mkdir -p multinet net.d/whereabouts.d
			echo '{"kubernetes": {"kubeconfig": "/opt/kubeconfig"}, "leader_lease_duration": 60000, "leader_renew_deadline": 30000}' >net.d/whereabouts.d/whereabouts.conf
			%s
			echo %s >multinet/cluster.json
			echo '{"cniVersion": "1.0.0", "name": "multinet", "type": "multinet", "capabilities": {"io.kubernetes.cri.pod-annotations": true}}' >net.d/00-multinet.conf`,
			serverAddress, definitions, node.Quote(fmt.Sprintf(`{"spec": {"config": %q}}`, bridge))), nil)
		return err
	})
	// The nodes' default route leads here.
	c.sh(t, "echo 1 >/proc/sys/net/ipv4/ip_forward")
}

func (c *cluster) testJoined(t *testing.T) {
	for _, m := range c.nodes {
		name := "node " + m.name
		c.await(t, "[7]", "%s", field(name, `.status.allocatable.fastiov\.io/vf`))
		pair.ExpectText(t, c.sh(t, "%s", field(name, ".status.allocatable")), `"pods":"23"`, `"memory":"1Gi"`)
		pair.ExpectText(t, c.sh(t, "%s", field(name, ".metadata.labels")), `"fastiov.io/runtime":"true"`, `"example.com/rack":"4"`, "network-sriov.capable")
		pair.ExpectText(t, m.Sh(t, "fastiovctl check; systemd-sysext list"), "kubelet "+kubeletVersion()+" has joined", "/run/extensions/kubelet.raw")
	}
	c.await(t, "-fastiov", "kubectl logs --namespace kube-system daemonset/agent")
}

func (c *cluster) testResources(t *testing.T) {
	m := c.nodes[1]
	allocatable, pods := field("node node2", `.status.allocatable.fastiov\.io/vf`), m.Sh(t, "fastiovctl pods")
	m.Sh(t, "systemctl restart kubelet")
	pair.Must(t, m.Lab.SetLink(pair.Bounded(t), 0, false))
	c.await(t, "[0]", "%s", allocatable)
	m.Sh(t, "systemctl kill --signal KILL fastiov-node")
	pair.Must(t, m.Lab.SetLink(pair.Bounded(t), 0, true))
	c.await(t, "[7]", "%s", allocatable)
	pair.ExpectText(t, m.Sh(t, "fastiovctl pods"), pods)
}

func (c *cluster) testUpdate(t *testing.T) {
	c.deployWeb(t)
	const state = `kubectl get nodes -o jsonpath='{range .items[*]}{.status.nodeInfo.bootID}/{.spec.unschedulable} {end}'`
	before, now := strings.Fields(c.sh(t, state)), time.Now().UTC()
	c.onBoth(t, func(ctx context.Context, m member) error {
		window := now.Add(-time.Hour).Format("15:04-") + now.Add(3*time.Hour).Format("15:04")
		return c.configure(ctx, m, fmt.Sprintf("automatic = true\nrandom_delay = 0\nreboot_window = %q", window))
	})
	wasCordoned := map[int]bool{}
	for done := 0; done < len(c.nodes); time.Sleep(2 * time.Second) {
		nodes := c.sh(t, state)
		if strings.Count(nodes, "/true") > 1 || time.Since(now) > 4*pair.Patience {
			t.Fatalf("both nodes are cordoned, or the time is up: %s", nodes)
		}
		done = 0
		for i, seen := range strings.Fields(nodes) {
			switch {
			case strings.HasSuffix(seen, "/true"):
				wasCordoned[i] = true
			case seen != before[i] && !wasCordoned[i]:
				t.Fatalf("%s has rebooted without a drain", c.nodes[i].name)
			case seen != before[i]:
				done++
			}
		}
	}
	c.await(t, "[]", "%s", field("lease fastiov-update --namespace kube-system", ".spec.holderIdentity"))
	for _, m := range c.nodes {
		pair.ExpectText(t, m.Sh(t, "fastiovctl update status; journalctl --boot -1 --unit fastiov-update"), ".1: good", "has not ended", "Rebooting into")
	}
	c.await(t, "[2]", "%s", field("deployment web", ".status.readyReplicas"))
}

// kubelet can't see the huge pages, and by itself would take them for free memory.
func (c *cluster) testPressure(t *testing.T) {
	pressure := field("node node2", `.status.conditions[?(@.type=="MemoryPressure")].status`)
	pair.ExpectText(t, c.sh(t, "%s", pressure), "[False]")
	c.nodes[1].Sh(t, `mkdir /run/ballast; mount -t tmpfs -o size=90%% ballast /run/ballast
		set -- $(grep MemAvailable /proc/meminfo); fallocate -l $(($2 - 100000))k /run/ballast/file; echo $2`)
	t.Log(c.sh(t, "kubectl get --raw /api/v1/nodes/node2/proxy/stats/summary | jq -c .node.memory"), c.nodes[1].Sh(t, "grep -A 2 evictionSoft /run/fastiov/kubelet/config.json"))
	c.await(t, "[True]", "%s", pressure)
	c.nodes[1].Sh(t, "umount /run/ballast")
}
