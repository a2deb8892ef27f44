//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
)

func (c *cluster) deployWeb(t *testing.T) {
	c.sh(t, "kubectl apply -f kubernetes/examples/web.yaml")
	c.await(t, "[2]", "%s", field("deployment web", ".status.readyReplicas"))
}

func (c *cluster) testDeployment(t *testing.T) {
	c.deployWeb(t)
	var pods [2]string
	for i, m := range c.nodes {
		if pods[i] = c.sh(t, "kubectl get pods -l app=web --field-selector spec.nodeName=%s -o jsonpath='{.items[*].metadata.name}'", m.name); pods[i] == "" {
			t.Fatalf("%s has none of the pods", m.name)
		}
	}
	in := func(t *testing.T, pod, script string) string {
		return c.sh(t, "kubectl exec %s -- sh -c '%s'", pod, script)
	}

	t.Run("across nodes through net1", func(t *testing.T) {
		address, _, _ := strings.Cut(strings.Fields(in(t, pods[1], "ip -o -4 address show net1"))[3], "/")
		pair.ExpectText(t, in(t, pods[0], "wget -qO- http://"+address+":8080; ip route get "+address+"; readlink /sys/class/net/net1/device/driver"), pods[1], "dev net1", "igbvf")
	})
	t.Run("with the VF's address in the guest in PCIDEVICE", func(t *testing.T) {
		pair.ExpectText(t, in(t, pods[0], `ls /sys/bus/pci/devices/$PCIDEVICE_FASTIOV_IO_VF/net; tr \\0 \\n </proc/1/environ`), "net1", `VF_INFO={"0000:00:08.0":`)
		pair.ExpectText(t, c.nodes[0].Sh(t, "cat /run/k8s.cni.cncf.io/devinfo/dp/fastiov.io-vf-*-device.json"), `"pci-address":"0000:41:1`)
	})
	t.Run("with the VF's NUMA node known to kubelet", func(t *testing.T) {
		// It files a device that came with no hint under -1.
		pair.ExpectText(t, c.nodes[0].Sh(t, "cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"), `"DeviceIDs":{"0":["0000:41:1`)
	})
	t.Run("to a ClusterIP Service by its name", func(t *testing.T) {
		c.start(t, "dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/local/ --bind-interfaces --listen-address=%s --host-record=web.default.svc.cluster.local,%s",
			machine.Gateway, c.sh(t, "kubectl get service web -o jsonpath={.spec.clusterIP}"))
		c.await(t, pods[1], "kubectl exec %s -- wget -qO- -T 20 http://web", pods[0])
	})
	t.Run("logs, cp and port-forward", func(t *testing.T) {
		pair.ExpectText(t, c.sh(t, "kubectl logs %s", pods[0]), "response:200")
		c.sh(t, "cd %s; seq 100000 >sent; kubectl cp sent %s:/tmp/copy", c.folder, pods[0])
		c.start(t, "kubectl port-forward %s 18080:8080", pods[0])
		c.await(t, "the same", "busybox wget -qO- http://127.0.0.1:18080/copy | cmp - %s && echo the same", c.file("sent"))
	})
	t.Run("usage statistics", func(t *testing.T) {
		c.await(t, "true", `kubectl get --raw /api/v1/nodes/node1/proxy/stats/summary |
			jq '.pods[] | select(.podRef.name == %q) | .containers[0] | .cpu.usageCoreNanoSeconds > 0 and .memory.workingSetBytes > 0'`, pods[0])
	})
	t.Run("within the RuntimeClass's overhead", func(t *testing.T) {
		pair.ExpectText(t, c.nodes[0].Sh(t, "fastiovctl pods"), "96 MiB")
		t.Log(in(t, pods[0], "grep -E \"MemTotal|MemAvailable\" /proc/meminfo"))
		pair.ExpectText(t, in(t, pods[0], "dd if=/dev/zero of=/dev/null bs=56M count=1"), "1+0 records out")
	})
}

func (c *cluster) testParts(t *testing.T) {
	c.sh(t, "kubectl apply -f lab/cluster/testdata/parts.yaml")
	const inMain = "kubectl exec parts -c main -- "
	status := func(container, path string) string {
		return field("pod parts", fmt.Sprintf(".status.containerStatuses[?(@.name==%q)].%s", container, path))
	}
	c.await(t, "from-init\nfrom-sidecar", "kubectl logs parts -c main")

	t.Run("a readiness probe", func(t *testing.T) {
		c.await(t, "statuscode: 404", "kubectl events --for pod/parts")
		pair.ExpectText(t, c.sh(t, "%s", status("main", "ready")), "[false]")
		c.sh(t, inMain+"touch /scratch/ready")
		c.await(t, "[true]", "%s", status("main", "ready"))
	})
	t.Run("volumes with live updates", func(t *testing.T) {
		const read = inMain + "sh -c 'cat /setting/word /secret/word /projected/word /projected/name'"
		pair.ExpectText(t, c.sh(t, read), "first-settingfirst-secretfirst-settingparts")
		// A change to the pod spares the wait for kubelet's next round.
		c.sh(t, `kubectl patch configmap parts -p '{"data": {"word": "B"}}'; kubectl patch secret parts -p '{"stringData": {"word": "C"}}'; kubectl label pod parts a=b`)
		c.await(t, "BCBparts", read)
	})
	t.Run("attach, OOMKilled and a restart", func(t *testing.T) {
		c.await(t, "[true]", "%s", status("hog", "started"))
		pair.ExpectText(t, c.sh(t, `{ echo hello; until kubectl logs parts -c hog | grep -q got-; do sleep 1; done; echo eat; sleep 20; } | kubectl attach -i parts -c hog`), "got-hello")
		c.await(t, "[OOMKilled]", "%s", status("hog", "lastState.terminated.reason"))
		c.await(t, "[1]", "%s", status("hog", "restartCount"))
	})
	t.Run("a liveness probe", func(t *testing.T) {
		c.sh(t, inMain+"rm /scratch/alive")
		c.await(t, "[1]", "%s", status("main", "restartCount"))
		pair.ExpectText(t, c.sh(t, "kubectl logs parts -c main --previous"), "left-in-order")
	})
	t.Run("graceful termination", func(t *testing.T) {
		c.await(t, "from-sidecar", "kubectl logs parts -c main")
		pair.ExpectText(t, c.sh(t, "kubectl logs --follow parts -c main & sleep 5; kubectl delete pod parts; wait"), "left-in-order")
	})
}

// sleeper is a pod on node2, as JSON.
func sleeper(name, class, annotations, limits string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "labels": {"app": "sleeper"}, "annotations": {%s}},
		"spec": {"runtimeClassName": %q, "nodeSelector": {"kubernetes.io/hostname": "node2"}, "terminationGracePeriodSeconds": 1,
		"containers": [{"name": "main", "image": "busybox:1.37", "command": ["sleep", "inf"], "resources": {"limits": {%s}}}]}}`, name, annotations, class, limits)
}

func (c *cluster) testDropIn(t *testing.T) {
	m := c.nodes[1]
	m.Sh(t, `mkdir -p /etc/pcidp; echo '{"resourceList": [{"resourceName": "front",
		"selectors": {"vendors": ["8086"], "devices": ["10ca"], "drivers": ["igbvf"], "pfNames": ["'$(ls /sys/bus/pci/devices/0000:01:00.0/net)'#3-6"]}}]}' >/etc/pcidp/config.json`)
	defer m.Sh(t, "rm /etc/pcidp/config.json")
	defer c.sh(t, "kubectl delete pods -l app=sleeper")
	c.await(t, "[4]", "%s", field("node node2", `.status.allocatable.intel\.com/front`))

	const limits = `"memory": "64Mi", "intel.com/front": 1`
	c.apply(t, sleeper("kata", "kata-qemu", `"k8s.v1.cni.cncf.io/networks": "written-for-sriov-cni", "io.katacontainers.config.hypervisor.kernel_params": "nokaslr"`, limits))
	c.apply(t, sleeper("alone", "fastiov", `"v1.multus-cni.io/default-network": "alone"`, limits))
	const interfaceOfTheVF = "ls /sys/bus/pci/devices/$PCIDEVICE_INTEL_COM_FRONT/net"
	pair.ExpectText(t, c.await(t, "1 packets received", "kubectl exec kata -- sh -c 'cat /proc/cmdline; %s; ping -c 1 -W 60 -I net1 198.18.0.1'", interfaceOfTheVF), "nokaslr\nnet1\n")
	c.await(t, "eth0\n", "kubectl exec alone -- sh -c '%s'", interfaceOfTheVF)
	pair.ExpectText(t, m.Sh(t, "fastiovctl pods"), "384 MiB")
}

func (c *cluster) testLooseManifests(t *testing.T) {
	m := c.nodes[1]
	defer c.sh(t, "kubectl delete pods loose classless")
	c.sh(t, "kubectl apply -f lab/cluster/testdata/loose.yaml")
	c.await(t, "[Running Running]", "%s", field("pods loose classless", ".items[*].status.phase"))
	pair.ExpectText(t, c.sh(t, "kubectl exec loose -c main -- dd if=/dev/zero of=/dev/null bs=200M count=1"), "1+0 records out")
	pair.ExpectText(t, m.Sh(t, "fastiovctl pods"), "320 MiB")
	m.Sh(t, "timeout 300 sh -c 'until journalctl --unit fastiov-node --grep runtimeClassName; do sleep 5; done'")
}

func (c *cluster) testFill(t *testing.T) {
	c.sh(t, "kubectl delete --ignore-not-found -f kubernetes/examples/web.yaml --cascade=foreground")
	defer c.sh(t, "kubectl delete pods -l app=sleeper")
	const fit, overheadMiB = 4, 32
	for i := range fit + 1 {
		c.apply(t, sleeper(fmt.Sprint("full", i), "fastiov", "", fmt.Sprintf(`"memory": "%dMi", "cpu": "350m"`, poolMiB/fit-overheadMiB)))
	}
	c.await(t, "[Running Running Running Running Pending]", "%s", field("pods -l app=sleeper", ".items[*].status.phase"))
	pair.ExpectText(t, c.sh(t, "kubectl get pod full4 -o yaml"), "qosClass: Guaranteed", "1 Insufficient memory")
	pair.ExpectText(t, c.nodes[1].Sh(t, "fastiovctl status"), " 0 MiB free of 1 GiB")
	// A guest that has no VF and no hugetlb limit can use what its pod asked for.
	pair.ExpectText(t, c.sh(t, "kubectl exec full0 -- sh -c 'grep MemAvailable /proc/meminfo; dd if=/dev/zero of=/dev/null bs=208M count=1'"), "1+0 records out")
}
