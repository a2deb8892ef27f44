//go:build e2e

package e2e

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"fastiov/lab/node"
)

func TestAGuestsPanicReachesTheStatusAndTheJournalEscapedAndBounded(t *testing.T) {
	freshNode(t, usual)
	bystander := startPods(t, 1, 64, "echo ready")[0]
	pod := runPod(t, privileged)
	container := pod.run(t, "exec sleep inf", privileged, withGuestModules)
	refusal(t, "crictl exec %s insmod /modules/crash.ko", container)
	expectText(t, exitOf(t, container), " Error")

	status := eventually(t, "stopped: ", "crictl inspectp -o go-template --template '{{.info.processStatus}}' %s", pod.id)
	journal := eventually(t, "the pod has failed", "journalctl --unit containerd --output cat --all --grep %s || true", pod.id)
	for _, report := range []string{status, journal} {
		expectText(t, report, "the guest stopped", "Kernel panic", "on purpose", `\x1b[2J`)
		if strings.Contains(report, "\x1b") {
			t.Errorf("the guest's words came as they were: %q", report)
		}
	}
	if len(status) > 4096 || strings.Contains(status, "\n") {
		t.Errorf("the status is no short line: %q", status)
	}
	expectText(t, execIn(t, bystander.ContainerID, node.PingPeer), "bytes from")
}

func TestTheVFsOfAPFThatLosesItsLinkOrIsTakenDownServeNobodyAndComeBack(t *testing.T) {
	pf := sh(t, "ls /sys/bus/pci/devices/%s/physfn/net", listVFs(t)[0].Address)
	for name, setLink := range map[string]func(t *testing.T, up bool){
		"its cable is pulled": func(t *testing.T, up bool) { must(t, lab.SetLink(bounded(t), 0, up)) },
		"it is taken down, which resets it": func(t *testing.T, up bool) {
			sh(t, "ip link set %s %s", pf, map[bool]string{true: "up", false: "down"}[up])
		},
	} {
		t.Run(name, func(t *testing.T) {
			freshNode(t, usual)
			running := startPods(t, 1, 64, node.PingPeer)[0]
			setLink(t, false)
			defer setLink(t, true)
			eventually(t, "has no link", "fastiovctl vfs")
			expectText(t, tryPods(t, 1, 64, "echo ready")[0].Error, pf, "has no link")

			setLink(t, true)
			eventually(t, "none", "fastiovctl vfs | grep 'has no link' || echo none")
			startPods(t, 1, 64, node.PingPeer)
			eventually(t, "1 packets received", "crictl exec %s ping -c 1 -W 5 %s || true", running.ContainerID, node.Peer)
		})
	}
}

func TestAPodWhoseGuestHangsIsReportedDeadAndAnIdleOneIsNot(t *testing.T) {
	freshNode(t, usual)
	rewriteConfig(t, "[memory]\nhuge_pages = '1GiB'\n[timeouts]\nstart = '10m'\ncall = '5m'\nhang = '30s'")
	idle, hung := startPods(t, 1, 64, "echo ready")[0], startPods(t, 1, 64, "echo ready")[0]
	sh(t, "kill -STOP %d", guestOf(t, hung.SandboxID).VMMPID)
	eventually(t, "the guest hangs", "crictl inspectp %s", hung.SandboxID)
	expectText(t, exitOf(t, hung.ContainerID), " Error")
	expectText(t, execIn(t, idle.ContainerID, node.PingPeer), "bytes from")
}

func TestARunningPodLosesNoPacketWhenContainerdAndTheDaemonAreKilledInABurst(t *testing.T) {
	freshNode(t, usual)
	running := startPods(t, 1, 64, node.PingPeer)[0]
	var traffic strings.Builder
	ping := lab.PeerCommand(bounded(t), "busybox", "sh", "-c", `while [ ! -e "$0" ]; do busybox ping -c 1 -W 120 "$1" || exit; busybox sleep 0.2; done`)
	over := t.TempDir() + "/over"
	ping.Args, ping.Stdout = append(ping.Args, over, running.IP), &traffic
	must(t, ping.Start())

	// What a kill at the very beginning of a start leaves. That moment is too short to aim at.
	sh(t, "ip netns add cni-unrecorded")
	before := sh(t, "systemctl show --property MainPID containerd fastiov-node")
	sh(t, `systemd-run --quiet --collect sh -c 'until [ $$(pidof qemu | wc -w) -gt 2 ]; do sleep 0.1; done
		systemctl kill --signal KILL --kill-whom main containerd fastiov-node'`)
	if node.Failures(tryPods(t, vfsOfOnePF-1, 64, node.PingPeer)) == nil {
		t.Error("the kill came after the burst")
	}
	eventually(t, "bytes from", "crictl exec %s ping -c 1 -W 60 %s || true", running.ContainerID, node.Peer)
	for pid := range strings.FieldsSeq(sh(t, "systemctl show --property MainPID containerd fastiov-node")) {
		expectEqual(t, pid+" is the old one", slices.Contains(strings.Fields(before), pid), false)
	}
	if err := errors.Join(os.WriteFile(over, nil, 0o600), ping.Wait()); err != nil || traffic.Len() == 0 {
		t.Errorf("%v: %s", err, &traffic)
	}

	eventually(t, "removed", "labtool remove && echo removed || true")
	startPods(t, vfsOfOnePF, 64, node.PingPeer)
}

// A start that is cancelled at one short moment leaves such a task.
func TestAPodWithATaskThatTheCRIDoesNotKnowCanBeRemoved(t *testing.T) {
	freshNode(t, usual)
	pod := runPod(t, nil)
	sh(t, "ctr --namespace k8s.io tasks start --detach --null-io $(%s)", pod.createScript(t, object{"command": []string{"sleep", "inf"}}))
	sh(t, "crictl rmp --force %s", pod.id)
}
