package command

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/ctl/internal/secureboot"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

type status struct {
	Version    string                `json:"version"`
	VFs        vfCounts              `json:"vfs"`
	Memory     nodeapi.Memory        `json:"memory"`
	Pods       int                   `json:"pods"`
	Starts     nodeapi.Starts        `json:"starts"`
	Warm       nodeapi.WarmPool      `json:"warm"`
	Limits     nodeapi.LimitsInForce `json:"limits"`
	FastPath   nodeapi.FastPath      `json:"fast_path"`
	Diskless   bool                  `json:"diskless"`
	SecureBoot bool                  `json:"secure_boot"`
	Encrypted  bool                  `json:"encrypted"`
}

type vfCounts struct {
	Total       int `json:"total"`
	Free        int `json:"free"`
	Leased      int `json:"leased"`
	InUse       int `json:"in_use"`
	Releasing   int `json:"releasing"`
	Quarantined int `json:"quarantined"`
	Warm        int `json:"warm"`
}

func (n Node) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Sum up the VFs, the guest memory and the pods", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := n.describe(cmd.Context())
			if err != nil {
				return err
			}
			in := map[nodeapi.State]int{}
			for _, vf := range node.VFs {
				in[vf.State]++
			}
			s := status{
				Version: n.version(), Memory: node.Memory, Pods: len(node.Pods), Starts: node.Starts, Limits: node.Limits, Warm: node.Warm, FastPath: node.FastPath,
				Diskless: install.Diskless(n.System.Root), SecureBoot: secureboot.Firmware{Root: n.System.Root}.On(), Encrypted: n.encryption().On(),
				VFs: vfCounts{
					Total: len(node.VFs), Free: in[nodeapi.Free], Leased: in[nodeapi.Leased], InUse: in[nodeapi.InUse],
					Releasing: in[nodeapi.Releasing], Quarantined: in[nodeapi.Quarantined], Warm: in[nodeapi.Warm],
				},
			}
			return show(cmd, s, s.text())
		},
	}
}

func (s status) text() string {
	size, onOff := spelling.FormatSize, map[bool]string{true: "on", false: "off"}
	warmVFs := ""
	if s.VFs.Warm > 0 {
		warmVFs = fmt.Sprintf("%d warm, ", s.VFs.Warm)
	}
	rows := [][]string{
		{"version", s.Version},
		{"pods", strconv.Itoa(s.Pods)},
		{"starts", fmt.Sprintf("%d under way, of at most %d; %d queued", s.Starts.Running, s.Starts.Limit, s.Starts.Queued)},
		{"limits", s.Limits.Summary()},
		{"VFs", fmt.Sprintf("%d free of %d; %s%d leased, %d in use, %d releasing, %d quarantined",
			s.VFs.Free, s.VFs.Total, warmVFs, s.VFs.Leased, s.VFs.InUse, s.VFs.Releasing, s.VFs.Quarantined)},
		{"memory", fmt.Sprintf("%s free of %s; %s known zero", size(s.Memory.FreeBytes), size(s.Memory.TotalBytes), size(s.Memory.KnownZeroBytes))},
		{"fast path", fmt.Sprintf("skip_image_map %s, decoupled_zeroing %s, map_on_demand %s, async_driver %s, idle_reset %s, guest_templates %s, long_turns %s",
			onOff[s.FastPath.SkipImageMap], onOff[s.FastPath.DecoupledZeroing], onOff[s.FastPath.MapOnDemand], onOff[s.FastPath.AsyncDriver],
			onOff[s.FastPath.IdleReset], onOff[s.FastPath.GuestTemplates], onOff[s.FastPath.LongTurns])},
		{"boot", fmt.Sprintf("Secure Boot %s, encryption %s", onOff[s.SecureBoot], onOff[s.Encrypted])},
	}
	if w := s.Warm; w != (nodeapi.WarmPool{}) {
		rows = append(rows, []string{"warm", fmt.Sprintf("%d ready and %d booting, of %d wanted, in %s; %d of %d pods that fit got one",
			w.Ready, w.Booting, w.Wanted, size(w.MemoryBytes), w.Hits, w.Hits+w.Misses)})
	}
	if s.Diskless {
		rows = append(rows, []string{"note", disklessNote})
	}
	return table(rows)
}
