package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/debugshell"
	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

// The commands of this file do the jobs of kata-runtime.

type environment struct {
	Version string `json:"version"`
	// Parts has the version of each source, by its name.
	Parts    map[string]string `json:"parts"`
	Handlers []string          `json:"handlers"`
	Guest    struct {
		nodeapi.Tuning
		DefaultMemory int64 `json:"default_memory_bytes"`
		DefaultVCPUs  int   `json:"default_vcpus"`
		MaxVCPUs      int   `json:"max_vcpus,omitempty"`
	} `json:"guest"`
	EnabledAnnotations []string `json:"enabled_annotations"`
	KataFiles          []string `json:"kata_files"`
}

func (n Node) envCommand() *cobra.Command {
	return &cobra.Command{
		Use: "env", Short: "Show the runtime's versions, its handlers, and the settings that a guest gets", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := kata.Load(n.System.Root + kata.Folder)
			if err != nil {
				return err
			}
			c := n.inForce()
			e := environment{
				Version: n.version(), Parts: n.parts(), Handlers: n.System.Applied().Handlers(),
				EnabledAnnotations: append([]string{}, settings.EnabledAnnotations...), KataFiles: append([]string{}, settings.Files...),
			}
			e.Guest.Tuning, e.Guest.MaxVCPUs = settings.Tuning, settings.MaxVCPUs
			e.Guest.DefaultMemory, e.Guest.DefaultVCPUs = cmp.Or(settings.DefaultMemory, c.Guest.DefaultMemory), cmp.Or(settings.DefaultVCPUs, c.Guest.DefaultVCPUs)
			return show(cmd, e, e.text())
		},
	}
}

// shownParts maps the manifest's names to those that people know.
var shownParts = [][2]string{
	{"linux-source-6.12", "kernel"}, {"qemu", "qemu"}, {"virtiofsd", "virtiofsd"}, {"crun", "crun"}, {"github.com/containerd/containerd/v2", "containerd"},
}

func (n Node) parts() map[string]string {
	manifest, _ := os.ReadFile(n.System.Root + "/usr/share/fastiov/manifest")
	parts := map[string]string{}
	for line := range strings.Lines(string(manifest)) {
		for _, part := range shownParts {
			if words := strings.Fields(line); len(words) == 3 && words[0] != "part" && words[1] == part[0] {
				parts[part[1]] = words[2]
			}
		}
	}
	return parts
}

func (e environment) text() string {
	rows := [][]string{{"version", e.Version}}
	for _, part := range shownParts {
		rows = append(rows, []string{part[1], e.Parts[part[1]]})
	}
	list := func(name string, words []string) []string {
		return []string{name, cmp.Or(strings.Join(words, ", "), "-")}
	}
	g := e.Guest
	return table(append(rows,
		list("handlers", e.Handlers), list("Kata's files", e.KataFiles), list("enable_annotations", e.EnabledAnnotations),
		[]string{"default_memory", spelling.FormatSize(g.DefaultMemory)}, []string{"default_vcpus", fmt.Sprint(g.DefaultVCPUs)},
		[]string{"default_maxvcpus", numberFrom(1, g.MaxVCPUs)}, list("kernel_params", g.KernelParams), list("kernel_modules", g.Modules),
		[]string{"vfio_mode", map[bool]string{false: "guest-kernel", true: "vfio"}[g.VFIO]},
		[]string{"enable_vcpus_pinning", fmt.Sprint(g.PinVCPUs)}, []string{"enable_debug", fmt.Sprint(g.Debug)},
		[]string{"debug_console_enabled", fmt.Sprint(g.DebugConsole)},
	))
}

func (n Node) execCommand() *cobra.Command {
	return &cobra.Command{
		Use: "exec POD", Short: "Open a shell in a pod's guest, outside its containers", Args: cobra.ExactArgs(1),
		Long: "Open a shell in a pod's guest, outside its containers. The pod must have started with debug_console_enabled.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			contextID, err := n.locate(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if err := debugshell.Run(cmd.Context(), contextID, n.inForce().Timeouts.Call, n.Stdin, cmd.OutOrStdout()); err != nil {
				// They may be the guest's words.
				return fmt.Errorf("%.1000s", printable(err.Error()))
			}
			return nil
		},
	}
}

func (n Node) locate(ctx context.Context, word string) (contextID uint32, _ error) {
	pod, err := n.findPod(ctx, word)
	if err != nil {
		return 0, err
	}
	return ask(ctx, n, nodeapi.Locate, pod.SandboxID)
}

func (n Node) mergeKataCommand() *cobra.Command {
	return &cobra.Command{
		Use: "merge-kata", Short: "Merge the extension of kata.upstream", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			version := n.inForce().Host.Kata.Upstream
			if version == "" {
				return errors.New("node.toml does not set kata.upstream")
			}
			return n.extensions().Merge(cmd.Context(), "kata", version)
		},
	}
}
