package command

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/tune"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
)

func (n Node) tuneCommand() *cobra.Command {
	var o tune.Options
	var memory string
	var reset bool
	cmd := &cobra.Command{
		Use: "tune", Short: "Find, with bursts of pods, how many may be in each stage of a start at once", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if reset {
				return n.resetLimits(cmd)
			}
			var sized bool
			if o.MemoryBytes, sized = spelling.Size(memory); memory != "" && (!sized || o.MemoryBytes < config.MinGuestMemory) {
				return fmt.Errorf("--memory: %.40q is refused; accepted: a size with its unit, of at least %s", memory, spelling.FormatSize(config.MinGuestMemory))
			}
			if !cmd.Flags().Changed("seed") {
				o.Seed = uint64(rand.Uint32())
			}
			return n.tune(cmd, o)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Pods, "pods", 0, "pods in a burst (default 8 for each CPU, or as many as the node holds)")
	flags.StringVar(&memory, "memory", "", "each pod's memory limit, as a `size` (default guest.default_memory)")
	flags.StringVar(&o.Network, "network", "", `each pod's network: "vf", "none", or "node" for the node's own list (default "vf" if the node has any)`)
	flags.IntVar(&o.Trials, "trials", 30, "bursts in the search")
	flags.IntVar(&o.Rounds, "rounds", 4, "pairs of bursts in which the best limits must beat the present ones")
	flags.Uint64Var(&o.Seed, "seed", 0, "of the first, random trials (default random)")
	flags.BoolVar(&reset, "reset", false, "remove the tuned limits, and search for none")
	for _, other := range []string{"pods", "memory", "network", "trials", "rounds", "seed"} {
		cmd.MarkFlagsMutuallyExclusive("reset", other)
	}
	return cmd
}

func (n Node) resetLimits(cmd *cobra.Command) error {
	if err := n.Tuned.Remove(); err != nil {
		return err
	}
	limits, err := ask(cmd.Context(), n, nodeapi.LoadLimits, rpc.Empty{})
	if err != nil {
		return err
	}
	return show(cmd, limits, fmt.Sprintf("The limits are now: %s\n", limits.Limits))
}

func (n Node) tune(cmd *cobra.Command, o tune.Options) error {
	// With SIGPIPE, a session that is cut off still has its pods removed.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	c := n.inForce()
	if err := n.checkNoKubelet(ctx, c); err != nil {
		return err
	}
	// Each would remove the other's pods. A node with no slots has no trial.
	if versions, _ := n.updater(cmd).Status(); versions.Phase == update.Trial {
		return errors.New("this version is on trial: tune once `fastiovctl update status` shows it blessed")
	}
	result, err := tune.Node{
		Config: c, CPUs: runtime.NumCPU(), File: n.Tuned, Templates: n.Templates, Dial: n.Dial, Describe: n.describe,
		Systemctl: func(ctx context.Context, arguments ...string) error {
			return n.System.Run(ctx, append([]string{"systemctl"}, arguments...)...)
		},
		Measured: func(b tune.Burst) { cmd.PrintErrf("%7.2f s, and %.2f s on average: %s\n", b.Last, b.Mean, b.Limits) },
	}.Run(ctx, o)
	if err != nil {
		return err
	}
	limits, err := ask(ctx, n, nodeapi.LoadLimits, rpc.Empty{})
	switch {
	case err != nil:
		return err
	case !result.Won:
		return show(cmd, result, fmt.Sprintf("No limits were clearly better for a burst of %d pods than the present ones, which stay: %s\n", result.Pods, result.Present))
	case limits.Problem != "":
		return errors.New(limits.Problem)
	}
	return show(cmd, result, fmt.Sprintf("Stored, and in force: %s\nA burst of %d pods took %.0f%% less time than with: %s\n", result.Best, result.Pods, 100*result.Gain, result.Present))
}

// checkNoKubelet is for a command that runs pods of its own.
func (n Node) checkNoKubelet(ctx context.Context, c config.Config) error {
	if c.Host.Kubernetes.On() && n.System.Run(ctx, "systemctl", "is-active", "--quiet", "kubelet") == nil {
		return errors.New("kubelet would end the test's pods: drain the node, and `systemctl stop kubelet`")
	}
	return nil
}
