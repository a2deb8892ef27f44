//go:build e2e

package e2e

import (
	"cmp"
	"slices"
	"testing"

	"fastiov/lab/node"
)

const tunedFile = "/var/lib/fastiov/tuned-limits.json"

func TestEachStageHoldsOnePodWhileStartsOverlap(t *testing.T) {
	freshNode(t, usual)
	rewriteConfig(t, node.LabTimeouts+"\n[memory]\nhuge_pages = '1GiB'\n[admission]\nlimits = 'none'\n"+
		"concurrent_cni = 1\nconcurrent_vmm = 1\nconcurrent_setup = 1\nconcurrent_create = 1")
	var pods []map[string]node.Stage
	for _, sample := range startPods(t, 4, 64, node.PingPeer) {
		pods = append(pods, stagesOf(t, sample))
	}
	for _, stage := range [][2]string{{"cni", "cni"}, {"virtiofsd", "boot"}, {"setup", "setup"}} {
		slices.SortFunc(pods, func(a, b map[string]node.Stage) int { return cmp.Compare(a[stage[0]].Start, b[stage[0]].Start) })
		var moments []int64
		for _, at := range pods {
			moments = append(moments, at[stage[0]].Start, at[stage[1]].End)
		}
		expectOrder(t, "one pod at a time from "+stage[0]+" to "+stage[1], moments...)
	}
	// A container that is slow to come gives its stage up, but never before the network is there.
	for i, at := range pods[1:] {
		expectOrder(t, "one pod at a time in create", pods[i]["network"].End, at["wait-create"].End)
	}
	expectOrder(t, "the second pod begins before the first has its sandbox", pods[1]["cni"].Start, pods[0]["sandbox"].End)
	eventually(t, "0 under way", "fastiovctl status")
}

func TestTuneNeedsAnEmptyNodeAndLeavesOneHoweverItEnds(t *testing.T) {
	freshNode(t, usual)
	t.Cleanup(func() { sh(t, "fastiovctl tune --reset") })
	startPods(t, 1, 64, "echo ready")
	expectText(t, refusal(t, "fastiovctl tune"), "the node has 1 pods")
	must(t, host.RemovePods(bounded(t)))

	said := refusal(t, `fastiovctl tune --pods 4 --memory 64MiB & tune=$!
		until [[ $(fastiovctl pods) == *probe* ]]; do sleep 0.2; done
		fastiovctl status; kill $tune; wait $tune`)
	expectText(t, said, "or else trial", "nothing is stored")
	expectEqual(t, "pods that are left", sh(t, "crictl pods --quiet"), "")
	expectText(t, sh(t, "fastiovctl status"), "or else default")

	result, err := node.Decode[struct {
		Stored bool
		Trials []struct {
			Last float64 `json:"last_s"`
		}
	}](bounded(t), host, "fastiovctl tune --json --pods 2 --memory 64MiB --trials 2 --rounds 1", nil)
	must(t, err)
	if len(result.Trials) != 2 || result.Trials[1].Last <= 0 {
		t.Errorf("got %+v", result)
	}
	// Which limits win depends on the machine's speed.
	expectText(t, sh(t, "fastiovctl status"), map[bool]string{true: "or else tuned", false: "or else default"}[result.Stored])
}

func TestTunedLimitsOutlastTheDaemonAndDamagedOnesAreReported(t *testing.T) {
	freshNode(t, usual)
	t.Cleanup(func() { sh(t, "fastiovctl tune --reset") })
	const restart = "systemctl reset-failed 'fastiov-*'; systemctl restart fastiov-node"
	sh(t, `echo '{"version": 1, "cpus": '$(nproc)', "limits": {"starts": 11, "vmm": 3}}' >%s; %s`, tunedFile, restart)
	expectText(t, sh(t, "fastiovctl status"), "of at most 11", "starts 11, vmm 3")
	sh(t, "truncate --size 20 %s; %s", tunedFile, restart)
	expectText(t, sh(t, "fastiovctl check"), "is passed over: it is damaged", "starts "+sh(t, "nproc")+" (")
}
