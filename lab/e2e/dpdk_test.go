//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/frames"
	"fastiov/lab/node"
)

var bothHandlers = []string{"fastiov", "runc"}

// usePools applies more of node.toml, and puts pods of both handlers on a network with these keys.
func usePools(t *testing.T, config string, keys object) {
	restoreConfigAfterwards(t)
	applyConfig(t, "%s", config)
	useNetwork(t, keys)
	sh(t, "plain-pods on")
	t.Cleanup(func() {
		must(t, host.RemovePods(bounded(t)))
		sh(t, "plain-pods off")
	})
}

func tryDirect(t *testing.T, handler, script string) burst.Sample {
	t.Helper()
	samples, err := host.Burst(bounded(t), burst.Request{Pods: 1, MemoryMiB: 128, Handler: handler, Image: burst.DPDKImage, Direct: true, Script: script})
	must(t, err)
	return samples[0]
}

func startDirect(t *testing.T, handler, script string) burst.Sample {
	t.Helper()
	sample := tryDirect(t, handler, script)
	must(t, node.Failures([]burst.Sample{sample}))
	return sample
}

// dpdkPool has one VF, so each pod follows the last on it.
func dpdkPool(t *testing.T) string {
	return fmt.Sprintf("[[pool]]\npf = %q\nvfs = 1\ndevice_files = true\nhuge_pages_each = '64MiB'\n", sh(t, "fastiovctl vfs | awk 'NR == 2 {print $4}'"))
}

// startTestpmd returns once that has forwarded a frame.
func startTestpmd(t *testing.T, handler string) (burst.Sample, *frames.Wire) {
	var wire *frames.Wire
	must(t, lab.AsPeer(func() (err error) { wire, err = frames.Open("peer"); return err }))
	t.Cleanup(func() { _ = wire.Close() })
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	go wire.Offer(ctx)
	return startDirect(t, handler, "forward "+wire.MAC.String()), wire
}

func TestDPDK(t *testing.T) {
	freshNode(t, usual)
	pool := dpdkPool(t)
	usePools(t, pool, nil)
	expectText(t, sh(t, "fastiovctl status --json"), fmt.Sprint(`"total_bytes": `, (1024-66)<<20))
	for _, handler := range bothHandlers {
		t.Run("forwards under "+handler+", waits for no reset, and leaves its VF reset", func(t *testing.T) {
			t.Cleanup(func() { must(t, host.RemovePods(bounded(t))) })
			var pod burst.Sample
			var wire *frames.Wire
			expectEqual(t, "resets until the first frame", len(trace(t, func() { pod, wire = startTestpmd(t, handler) }, resetProbe)), 0)
			mac, err := net.ParseMAC(vfOf(t, listVFs(t), pod).MAC)
			must(t, err)
			returned, err := wire.Exchange(mac, 100, patience/4)
			expectEqual(t, fmt.Sprint("frames that came back, until ", err), returned, 100)
			expectText(t, execIn(t, pod.ContainerID, "grep hugetlbfs /proc/mounts; ls /dev/hugepages"), "size=67108864", "rtemap_0")
			expectEqual(t, "its VFIO files", execIn(t, pod.ContainerID, "ls /dev/vfio | wc -l"), "2")
			expectText(t, sh(t, "fastiovctl status --json"), `"running": 0`)
			if resets := trace(t, func() {
				must(t, host.RemovePods(bounded(t)))
				eventually(t, "free", "fastiovctl vfs")
			}, resetProbe); len(resets) == 0 {
				t.Error("the VF is free, and was not reset")
			}
		})
	}
	t.Run("gets a guest from a template, larger by its huge pages", func(t *testing.T) {
		t.Cleanup(func() { must(t, host.RemovePods(bounded(t))) })
		awaitTemplates(t)
		pod, _ := startTestpmd(t, "fastiov")
		if _, restored := stagesOf(t, pod)["template"]; !restored {
			t.Errorf("the guest booted: %s", sh(t, "fastiovctl check"))
		}
		expectEqual(t, "the guest's MiB", guestOf(t, pod.SandboxID).MemoryBytes>>20, 128+66)
	})
	t.Run("waits for each reset without idle_reset", func(t *testing.T) {
		applyConfig(t, "[fast_path]\nidle_reset = false\n%s", pool)
		for handler, want := range map[string]int{"fastiov": 3, "runc": 2} {
			expectEqual(t, "resets under "+handler, len(trace(t, func() { startTestpmd(t, handler) }, resetProbe)), want)
			must(t, host.RemovePods(bounded(t)))
		}
	})
}

func TestADevicesHugePagesAreZeroed(t *testing.T) {
	freshNode(t, usual)
	// A guest's own kernel would clear its huge pages again, so those are searched from the host. Its control can't be a template's copy.
	usePools(t, "[fast_path]\nguest_templates = false\n"+dpdkPool(t), nil)
	stopZeroing(t)
	const search = "cd /dev/hugepages; touch all; fallocate -l 8388608 all && if grep -qF " + marker + " all; then echo found; else echo none; fi"
	for _, isControl := range []bool{false, true} {
		t.Run(fmt.Sprint("zeroing skipped: ", isControl), func(t *testing.T) {
			if sh(t, "labtool mark %s", marker); isControl {
				skipZeroing(t)
			}
			expectEqual(t, "leak to a guest", hasMarker(t, startDirect(t, "fastiov", "echo ready").SandboxID), isControl)
			must(t, host.RemovePods(bounded(t)))
			sh(t, "labtool mark %s", marker)
			expectEqual(t, "leak to a plain container", startDirect(t, "runc", search).Line == "found", isControl)
			must(t, host.RemovePods(bounded(t)))
		})
	}
}

func TestOnlyTheFirstResetOfAnUntouchedVFIsSpared(t *testing.T) {
	freshNode(t, usual)
	vf := listVFs(t)[0].Address
	sh(t, "labtool open %s", vf)
	for steps, want := range map[string]int{
		"enable map reset": 0, "reset reset": 1, "enable read reset": 1, "enable load reset": 1, "configure reset": 1,
	} {
		const atClose = 1
		expectEqual(t, "resets for "+steps, len(trace(t, func() { sh(t, "labtool drive %s %s", vf, steps) }, resetProbe))-atClose, want)
	}
}

func TestAPlainContainerGetsNoDeviceThatIsNotLeased(t *testing.T) {
	freshNode(t, usual)
	usePools(t, dpdkPool(t), object{"device": "none"})
	configFile, script := runPodScript(t, object{"linux": object{"cgroup_parent": "system.slice"}})
	pod := crictlPod{sh(t, "%s", strings.Replace(script, "--runtime fastiov", "--runtime runc", 1)), configFile}
	name := "fastiov.io/vfio=" + listVFs(t)[0].Address
	expectText(t, refusal(t, "%s", pod.createScript(t, object{"CDI_devices": []object{{"name": name}}})), "unresolvable CDI devices "+name)
}
