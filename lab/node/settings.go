package node

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// NetworkFile is the lab's network list.
const NetworkFile = "/etc/cni/fastiov.d/50-fastiov.conflist"

// Settings say how a node differs from the product's defaults.
type Settings struct {
	// SharedDeviceSet switches L off, MapImage S, EagerZeroing D, and SynchronousDriver A.
	SharedDeviceSet, MapImage, EagerZeroing, SynchronousDriver bool
	// NoTemplates has each guest boot.
	NoTemplates bool
	// HugePages is the size of the guests' pool, or empty for the default.
	HugePages string
}

// Apply gives a node with no pods its settings.
func (n Node) Apply(ctx context.Context, settings Settings) error {
	config := fmt.Sprintf("[timeouts]\nstart = \"10m\"\ncall = \"5m\"\n"+
		"[fast_path]\nskip_image_map = %t\ndecoupled_zeroing = %t\nasync_driver = %t\nguest_templates = %t\n",
		!settings.MapImage, !settings.EagerZeroing, !settings.SynchronousDriver, !settings.NoTemplates)
	if settings.HugePages != "" {
		config += fmt.Sprintf("[memory]\nhuge_pages = %q\n", settings.HugePages)
	}
	// A VF joins its device set when it is bound.
	script := fmt.Sprintf(`cat >/etc/fastiov/node.toml
		if [ -d /sys/module/shared_device_set ]; then shared=true; else shared=false; fi
		if [ $shared != %t ]; then
			if $shared; then rmmod shared_device_set; else insmod /usr/lib/fastiov-lab/shared_device_set.ko; fi
			cd /sys/bus/pci/drivers/vfio-pci
			for vf in *:*; do echo $vf >unbind; echo $vf >bind; done
		fi
		systemctl reset-failed 'fastiov-*'
		systemctl restart fastiov-pools fastiov-node`, settings.SharedDeviceSet)
	_, err := n.Run(ctx, script, strings.NewReader(config))
	return err
}

// SetNetwork adds keys to our plugin in the lab's network list, in place of those of the last call.
func (n Node) SetNetwork(ctx context.Context, keys map[string]any) error {
	const original = "/run/lab-network.conflist"
	list, err := Decode[map[string]any](ctx, n, fmt.Sprintf("[ -e %s ] || cp %s %[1]s; cat %[1]s", original, NetworkFile), nil)
	if err != nil {
		return err
	}
	maps.Copy(list["plugins"].([]any)[0].(map[string]any), keys)
	text, err := json.Marshal(list)
	if err == nil {
		_, err = n.Run(ctx, fmt.Sprintf("cat >%s.new; mv %[1]s.new %[1]s", NetworkFile), bytes.NewReader(text))
	}
	return err
}

// WaitIdle returns once no template is being made, and every huge page is free and, unless fastiovd is paused, zeroed.
func (n Node) WaitIdle(ctx context.Context) error {
	_, err := n.Run(ctx, `cd /sys/kernel/mm
		idle() {
			local zeroed=0 file pool=$(<hugepages/hugepages-2048kB/nr_hugepages)
			! compgen -G '/run/fastiov/templates/wanted/*' >/dev/null || return
			for file in fastiovd/node*/known_zero; do zeroed=$((zeroed + $(<$file))); done
			[ $(<hugepages/hugepages-2048kB/free_hugepages) = $pool ] && [ $(<fastiovd/paused) = 1 -o $zeroed = $pool ]
		}
		until idle; do
			[ $SECONDS -lt 600 ] || { echo "a template is still wanted, or huge pages are in use or dirty" >&2; exit 1; }
			sleep 1
		done`, nil)
	return err
}
