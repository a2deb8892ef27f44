//go:build cluster

package cluster

import (
	"fmt"
	"testing"

	"fastiov/lab/internal/pair"
)

const podOnNode2 = `apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  runtimeClassName: %s
  nodeSelector: {kubernetes.io/hostname: node2}
  terminationGracePeriodSeconds: 1
  containers:
    - {name: main, image: "busybox:1.37", command: [sleep, inf], resources: {requests: {cpu: 100m}, limits: {cpu: 1, memory: 64Mi}}}
`

func (c *cluster) testDedicated(t *testing.T) {
	m := c.nodes[1]
	c.sh(t, "kubectl delete --ignore-not-found --cascade=foreground deployment web")
	pair.Must(t, c.configure(pair.Bounded(t), m, "[dedicated]\ncpus = 1"))
	pair.Must(t, m.Lab.Reboot(pair.Bounded(t)))
	c.await(t, "[1]", "%s", field("node node2", ".status.allocatable.cpu"))
	defer c.sh(t, "kubectl delete --ignore-not-found pod quiet plain second")
	c.apply(t, fmt.Sprintf(podOnNode2, "quiet", "fastiov-dedicated")+"---\n"+fmt.Sprintf(podOnNode2, "plain", "null"))
	c.await(t, "[Running Running]", "%s", field("pods quiet plain", ".items[*].status.phase"))

	pair.ExpectText(t, c.sh(t, "kubectl exec plain -- grep Cpus_allowed_list /proc/self/status")+".", "\t0.")
	pair.ExpectText(t, m.Sh(t, "cat /var/lib/kubelet/cpu_manager_state"), `"policyName":"static","defaultCpuSet":"0"`)
	pair.ExpectText(t, m.Sh(t, "fastiovctl check; grep -h Cpus_allowed_list /proc/$(pgrep -f 'qemu .*cpu-p[m]')/task/*/status"), "0 cores free of 1", "Cpus_allowed_list:\t1")
	pair.ExpectText(t, m.Sh(t, "fastiovctl checkpoint quiet /var/tmp/quiet 2>&1 || true"), "the node is in a cluster")
	c.apply(t, fmt.Sprintf(podOnNode2, "second", "fastiov-dedicated"))
	c.await(t, "not enough dedicated cores", "kubectl events --for pod/second")
}
