//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

const vfsOfOnePF = 7

func vfOf(t *testing.T, vfs []node.VF, sample burst.Sample) node.VF {
	t.Helper()
	index := slices.IndexFunc(vfs, func(vf node.VF) bool { return vf.SandboxID == sample.SandboxID })
	if index < 0 {
		t.Fatalf("%s has no VF: %+v", sample.Name, vfs)
	}
	return vfs[index]
}

func listVFs(t *testing.T) []node.VF {
	t.Helper()
	vfs, err := host.VFs(bounded(t))
	must(t, err)
	return vfs
}

func TestThirtyPodsComeAndGoOverSevenVFsAndLeaveNothing(t *testing.T) {
	freshNode(t, usual)
	for left := 30; left > 0; left -= vfsOfOnePF {
		samples := startPods(t, min(left, vfsOfOnePF), 64, node.PingPeer)
		vfs, neighbours := listVFs(t), peer(t, "ip", "neighbour")
		for _, sample := range samples {
			vf := vfOf(t, vfs, sample)
			expectEqual(t, "the state of "+vf.Address, vf.State, "in use")
			if !slices.ContainsFunc(lines(neighbours), func(words []string) bool { return words[0] == sample.IP && slices.Contains(words, vf.MAC) }) {
				t.Errorf("the peer did not hear %s from %s:\n%s", sample.IP, vf.MAC, neighbours)
			}
		}
		if left == 30 {
			expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, "no free VF")
		}
		must(t, host.RemovePods(bounded(t)))
	}
}

func TestAPodThatNamesNoHandlerGetsAGuestWithAVF(t *testing.T) {
	freshNode(t, usual)
	_, script := runPodScript(t, nil)
	pod := sh(t, "%s", strings.Replace(script, "--runtime fastiov", "", 1))
	expectEqual(t, "its VFs", len(guestOf(t, pod).Devices), 1)
}

func TestAGuestWithOneVCPURunsAKernelWithoutSMPAndStillShowsItsCore(t *testing.T) {
	freshNode(t, usual)
	line := startPods(t, 1, 64, "echo $(uname -v; grep -E 'siblings|core' /proc/cpuinfo)")[0].Line
	if !strings.HasPrefix(line, "#") || strings.Contains(line, "SMP") {
		t.Errorf("the guest's kernel is %q", line)
	}
	expectText(t, line, "siblings : 1 core id : 0 cpu cores : 1")
}

func TestAPodLargerThanThePoolIsRefusedAndGivesItsVFBack(t *testing.T) {
	freshNode(t, usual)
	expectText(t, tryPods(t, 1, 2048, "echo ready")[0].Error, "huge pages", "2 GiB")
}

func TestAPodThatWantsTheHostsNamespacesIsRefused(t *testing.T) {
	freshNode(t, usual)
	for namespace, name := range map[string]string{"network": "hostNetwork", "pid": "hostPID", "ipc": "hostIPC"} {
		_, script := runPodScript(t, object{"linux": object{"security_context": object{"namespace_options": object{namespace: 2}}}})
		expectText(t, refusal(t, "%s", script), name+" is not possible")
	}
}

func TestAStartThatFailsInTheGuestNamesItsCause(t *testing.T) {
	freshNode(t, usual)
	_, script := runPodScript(t, object{"linux": object{"sysctls": object{"net.no_such_setting": "1"}}})
	expectText(t, refusal(t, "%s", script), "stage setup", "net.no_such_setting")
}

func TestNoWorkloadRunsIfTheNetworkFailsAndTheErrorSaysWhy(t *testing.T) {
	freshNode(t, usual)
	useNetwork(t, object{"ipam": object{
		"type": "static", "addresses": []object{{"address": "198.18.9.9/16"}},
		"routes": []object{{"dst": "192.0.2.0/24", "gw": "203.0.113.1"}},
	}})
	sample := tryPods(t, 1, 64, "echo ran")[0]
	expectEqual(t, "output", sample.Line, "")
	expectText(t, sample.Error, "stage network", "route to 192.0.2.0/24")
}

func TestAPodWhoseVFGetsNoInterruptVectorFailsAndTheErrorSaysWhy(t *testing.T) {
	freshNode(t, usual)
	sh(t, "insmod /usr/lib/fastiov-lab/no_vectors.ko")
	defer sh(t, "rmmod no_vectors")
	expectText(t, tryPods(t, 1, 64, "echo ran")[0].Error, "the host has no interrupt vector", "No space left on device")
}

func TestAPodWhoseProcessIsKilledIsReportedDeadAndTheOthersGoOn(t *testing.T) {
	freshNode(t, usual)
	pods := startPods(t, 4, 64, "echo ready")
	sh(t, "kill -KILL %d %d %d", guestOf(t, pods[0].SandboxID).VMMPID, guestOf(t, pods[1].SandboxID).ShimPID, fileServerOf(t, pods[2].SandboxID))
	for _, pod := range pods[:3] {
		eventually(t, "SANDBOX_NOTREADY", "crictl inspectp -o go-template --template '{{.status.state}}' %s", pod.SandboxID)
		expectText(t, exitOf(t, pod.ContainerID), " Error")
	}
	expectText(t, sh(t, "crictl inspectp %s", pods[0].SandboxID), "qemu ended with signal: killed")
	expectText(t, sh(t, "crictl inspectp %s", pods[2].SandboxID), "virtiofsd ended", "signal 9")
	expectText(t, execIn(t, pods[3].ContainerID, node.PingPeer), "bytes from 198.18.0.1")
}

func TestAStartThatIsCancelledWhileTheGuestBootsLeavesNothing(t *testing.T) {
	freshNode(t, node.Settings{NoTemplates: true})
	_, script := runPodScript(t, nil)
	// A stopped QEMU keeps the start from finishing first.
	sh(t, "%s & until vmm=$(pidof qemu); do sleep 0.05; done; kill -STOP $vmm; kill $!; ! wait $!", script)
}

func TestAPodWhoseGuestHangsCanStillBeStopped(t *testing.T) {
	freshNode(t, usual)
	// A guest keeps the timeouts that it started with, and this one must be enough for its start.
	rewriteConfig(t, "[memory]\nhuge_pages = '1GiB'\n[timeouts]\nstart = '10m'\ncall = '30s'")
	pod := startPods(t, 1, 64, "echo ready")[0]
	sh(t, "kill -STOP %d; crictl --timeout 2s stopp %s || true", guestOf(t, pod.SandboxID).VMMPID, pod.SandboxID)
	eventually(t, "outlived SIGKILL", "crictl inspectp %s", pod.SandboxID)
}

func TestAPodWhoseCgroupAllowsTooFewHugePagesIsRefused(t *testing.T) {
	freshNode(t, usual)
	sh(t, "cd /sys/fs/cgroup; echo +hugetlb >cgroup.subtree_control; mkdir tight; echo 0 >tight/hugetlb.2MB.max")
	defer sh(t, "rmdir /sys/fs/cgroup/tight")
	_, script := runPodScript(t, object{"linux": object{"cgroup_parent": "/tight"}})
	expectText(t, refusal(t, "%s", script), "tight/hugetlb.2MB.max allows 0 MiB")
}
