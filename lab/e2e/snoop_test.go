//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"fastiov/lab/node"
)

// snoop fills the pool with the marker, and returns samples of pages that the next guest has never touched, as a route reads them.
func snoop(t *testing.T, route string, pod object) string {
	sh(t, "labtool mark %s", marker)
	folder, wire, to := sh(t, "mktemp -d"), labFrames(t), "/out/samples"
	defer sh(t, "rm -r %s", folder)
	if route == "vf" {
		to = "eth0"
	}
	script := fmt.Sprintf("insmod /modules/snoop.ko route=%s to=%s && cat /sys/module/snoop/parameters/samples && sync", route, to)
	volumes := object{"mounts": []object{guestModules, {"host_path": folder, "container_path": "/out"}}}
	count, err := strconv.Atoi(outputOf(t, runPod(t, pod).run(t, script, pod, volumes)))
	must(t, err)
	var samples string
	if route == "vf" {
		samples = string(receiveFrames(t, wire, count))
	} else {
		samples = sh(t, "cat %s/samples", folder)
	}
	if count == 0 || len(samples) < 1000*count {
		t.Fatalf("%d samples came to %d bytes", count, len(samples))
	}
	must(t, host.RemovePods(bounded(t)))
	return samples
}

func TestNoRouteShowsAHostileGuestTheMarkerInPagesThatItNeverTouched(t *testing.T) {
	for _, c := range []struct {
		name, route string
		wholeMap    bool
	}{{"its CPU", "cpu", false}, {"virtiofsd", "virtiofsd", false}, {"its VF", "vf", false}, {"its VF with a whole map", "vf", true}} {
		t.Run(c.name, func(t *testing.T) {
			expectNoLeak(t, node.Settings{HugePages: poolOfOne.HugePages, WholeMap: c.wholeMap}, func(t *testing.T) bool {
				samples := snoop(t, c.route, privileged)
				must(t, host.WaitIdle(bounded(t)))
				return strings.Contains(samples, marker)
			})
		})
	}
}
