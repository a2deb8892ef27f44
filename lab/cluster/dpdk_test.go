//go:build cluster

package cluster

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"fastiov/lab/internal/frames"
	"fastiov/lab/internal/pair"
	"fastiov/lab/node"
)

func (c *cluster) testDPDK(t *testing.T) {
	m := c.nodes[1]
	c.sh(t, "kubectl delete --ignore-not-found --cascade=foreground deployment web")
	vfs, err := node.Decode[[]struct{ PF string }](pair.Bounded(t), m.Node, "fastiovctl vfs --json", nil)
	pair.Must(t, err)
	m.Sh(t, `modprobe mdev; insmod /usr/lib/fastiov-lab/mtty.ko
		zcat /usr/share/fastiov-lab/dpdk.tar.gz | ctr --namespace k8s.io images import --local -
		ctr --namespace k8s.io images tag localhost/dpdk:latest example.com/dpdk:24.11`)
	pair.Must(t, c.configure(pair.Bounded(t), m, fmt.Sprintf(`[[pool]]
		name = "dpdk"
		pf = %q
		device_files = true
		huge_pages_each = "64MiB"
		[[pool]]
		name = "serial"
		parent = "mtty"
		type = "mtty-1"
		instances = 1
		device_files = true`, vfs[0].PF)))
	defer func() { pair.Must(t, c.configure(pair.Bounded(t), m, "")) }()
	var wire *frames.Wire
	pair.Must(t, m.Lab.AsPeer(func() (err error) { wire, err = frames.Open("peer"); return err }))
	defer wire.Close()

	const plain, serial = "/runtimeClassName/d; s/, SYS_ADMIN, SYS_RAWIO//;", `s/: dpdk$/: serial/; s,io/dpdk,io/serial,; /args:/d;
		s/command:.*/command: [sh, -c, "uart $PCIDEVICE_FASTIOV_IO_SERIAL hello; exec sleep inf"]/;`
	run := func(t *testing.T, edits, network string) {
		// The pod waits for its network's definition, which the stand-in for Multus reads from a file.
		c.sh(t, "sed -e %s kubernetes/examples/dpdk.yaml | kubectl apply -f -", node.Quote(edits))
		t.Cleanup(func() { c.sh(t, "kubectl delete --grace-period 1 pod testpmd") })
		m.Sh(t, "echo %s >/etc/cni/multinet/%s.json", node.Quote(c.sh(t, "kubectl get network-attachment-definitions %s -o json", network)), network)
	}
	for name, edits := range map[string]string{"a guest": "", "a plain container": plain} {
		t.Run("testpmd forwards in "+name, func(t *testing.T) {
			run(t, edits, "dpdk")
			c.await(t, "macswap packet forwarding - ports=1", "kubectl logs testpmd")
			pods, err := m.Pods(pair.Bounded(t))
			pair.Must(t, err)
			vfs, err := m.VFs(pair.Bounded(t))
			pair.Must(t, err)
			mac, err := net.ParseMAC(vfs[slices.IndexFunc(vfs, func(vf node.VF) bool { return vf.SandboxID != "" })].MAC)
			pair.Must(t, err)
			if returned, err := wire.Exchange(mac, 100, pair.Patience/4); returned != 100 || (len(pods) == 1) != (edits == "") {
				t.Errorf("%d frames came back (%v), and the guests are %v", returned, err, pods)
			}
		})
		t.Run("a mediated device works in "+name, func(t *testing.T) {
			run(t, edits+serial, "serial")
			c.await(t, `found "", and got "hello"`, "kubectl logs testpmd")
		})
	}
}
