package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/pelletier/go-toml/v2"
)

// NetworkFile is the lab's network list.
const NetworkFile = "/etc/cni/fastiov.d/50-fastiov.conflist"

// LabTimeouts is the node.toml that Apply starts from unless it is given another.
const LabTimeouts = "[timeouts]\nstart = '10m'\ncall = '5m'\nhang = '20m'"

// Settings say how a node differs from the product's defaults.
type Settings struct {
	// SharedDeviceSet switches L off, MapImage S, EagerZeroing D, and SynchronousDriver A.
	SharedDeviceSet, MapImage, EagerZeroing, SynchronousDriver bool
	// NoTemplates has each guest boot, and WholeMap maps all of its memory for DMA.
	NoTemplates, WholeMap bool
	// ResetAtOpen has a start wait for its VF's reset, as an unpatched kernel does.
	ResetAtOpen bool
	// Unconfined has pods served by the lab's build of the shim, which gives QEMU no jail.
	Unconfined bool
	// HugePages is the size of the guests' pool, or empty to leave it.
	HugePages string
	// Warm has the lines of the table [warm].
	Warm string
}

// config returns the node's own configuration, with the settings in it.
func (n Node) config(settings Settings) ([]byte, error) {
	tables := map[string]any{}
	if err := toml.Unmarshal([]byte(cmp.Or(n.Config, LabTimeouts)), &tables); err != nil {
		return nil, fmt.Errorf("reading node.toml: %w", err)
	}
	tables["fast_path"] = map[string]bool{
		"skip_image_map": !settings.MapImage, "decoupled_zeroing": !settings.EagerZeroing, "map_on_demand": !settings.WholeMap,
		"async_driver": !settings.SynchronousDriver, "idle_reset": !settings.ResetAtOpen, "guest_templates": !settings.NoTemplates,
	}
	if settings.HugePages != "" {
		tables["memory"] = map[string]string{"huge_pages": settings.HugePages}
	}
	if warm := map[string]any{}; settings.Warm != "" {
		if err := toml.Unmarshal([]byte(settings.Warm), &warm); err != nil {
			return nil, err
		}
		tables["warm"] = warm
	}
	return toml.Marshal(tables)
}

// Apply gives a node with no pods its settings.
func (n Node) Apply(ctx context.Context, settings Settings) error {
	config, err := n.config(settings)
	if err != nil {
		return err
	}
	// A VF joins its device set when it is bound.
	script := fmt.Sprintf(`cat >/etc/fastiov/node.toml
		if [ -d /sys/module/shared_device_set ]; then shared=true; else shared=false; fi
		if [ $shared != %t ]; then
			if $shared; then rmmod shared_device_set; else insmod /usr/lib/fastiov-lab/shared_device_set.ko; fi
			cd /sys/bus/pci/drivers/vfio-pci
			for vf in *:*; do echo $vf >unbind; echo $vf >bind; done
		fi
		shim=/usr/lib/fastiov/containerd-shim-fastiov-v2
		! mountpoint --quiet $shim || umount --lazy $shim
		! %t || mount --bind /usr/lib/fastiov-lab/unconfined-shim $shim
		systemctl reset-failed 'fastiov-*'
		systemctl restart fastiov-pools fastiov-node`, settings.SharedDeviceSet, settings.Unconfined)
	_, err = n.Run(ctx, script, bytes.NewReader(config))
	return err
}

// OriginalNetwork is where SetNetwork keeps the list that it first found.
const OriginalNetwork = "/run/lab-network.conflist"

// SetNetwork adds keys to our plugin in the network list, and other plugins before it, in place of those of the last call.
func (n Node) SetNetwork(ctx context.Context, keys map[string]any, before ...any) error {
	file := Quote(cmp.Or(n.NetworkFile, NetworkFile))
	list, err := Decode[map[string]any](ctx, n, fmt.Sprintf("[ -e %s ] || cp %s %[1]s; cat %[1]s", OriginalNetwork, file), nil)
	if err != nil {
		return err
	}
	plugins, _ := list["plugins"].([]any)
	for _, plugin := range plugins {
		if plugin, _ := plugin.(map[string]any); plugin["type"] == "fastiov" {
			maps.Copy(plugin, keys)
		}
	}
	list["plugins"] = append(before, plugins...)
	text, err := json.Marshal(list)
	if err == nil {
		_, err = n.Run(ctx, fmt.Sprintf("cat >%s.new; mv %[1]s.new %[1]s", file), bytes.NewReader(text))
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
