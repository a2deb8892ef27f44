package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/spelling"
)

const releaseHelp = "SOURCE is the folder or URL of a release's files. It is update.source of node.toml unless given."

func (n Node) updateCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "update", Short: "Take a new version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(n.updateCheckCommand(), n.updateApplyCommand(), n.updateStatusCommand(), n.updateCancelCommand())
	group.AddCommand(n.trialCommand(), n.reportCommand(), n.scheduledCommand())
	return group
}

func (n Node) updater(cmd *cobra.Command) update.Node {
	return update.Node{
		Root: n.System.Root, Running: n.version(), Run: n.System.Run,
		Say: func(format string, values ...any) { cmd.PrintErrln(printable(fmt.Sprintf(format, values...))) },
		// A daemon that doesn't answer is no excuse for the next version.
		HasPool: func(ctx context.Context) bool {
			node, err := n.describe(ctx)
			return len(node.Ordinary().VFs) > 0 || err != nil && len(n.Host.PFs()) > 0
		},
	}
}

// completeRequest takes from node.toml what the command line leaves out.
func (n Node) completeRequest(request *update.Request, args []string) (err error) {
	c := n.inForce()
	location := append(args, c.Host.Update.Source)[0]
	if location == "" {
		return fmt.Errorf("there is nowhere to update from: name a folder or a URL, or set update.source in %s", n.ConfigPath)
	}
	if !strings.Contains(location, "://") {
		if location, err = filepath.Abs(location); err != nil {
			return err
		}
	}
	location, ok := config.UpdateSource(location)
	if !ok {
		return errors.New("the source is refused; accepted: " + config.AcceptedSource)
	}
	if given := cmp.Or(request.Version, c.Host.Update.Version); given != "" {
		if request.Version, ok = spelling.Version(given); !ok {
			return fmt.Errorf("the version %.80q is refused; accepted: %s", given, config.AcceptedVersion)
		}
	}
	keys, err := os.ReadFile(n.System.Root + release.KeysPath)
	if err != nil {
		return fmt.Errorf("%w; run this on a FastIOV node", err)
	}
	request.Source = release.Source{Location: location, Keys: keys, Config: c}
	return nil
}

func addVersionFlag(cmd *cobra.Command, request *update.Request) {
	cmd.Flags().StringVar(&request.Version, "version", "", "this version, in place of update.version or the newest")
}

func (n Node) updateCheckCommand() *cobra.Command {
	var request update.Request
	cmd := &cobra.Command{
		Use: "check [SOURCE]", Short: "Say whether a signed update is available", Args: cobra.MaximumNArgs(1),
		Long: "Say whether a signed update is available.\n" + releaseHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := n.completeRequest(&request, args); err != nil {
				return err
			}
			offer, err := n.updater(cmd).Check(cmd.Context(), request)
			if err != nil {
				return err
			}
			return show(cmd, offer, printable(offer.Detail)+"\n")
		},
	}
	addVersionFlag(cmd, &request)
	return cmd
}

func (n Node) updateApplyCommand() *cobra.Command {
	var request update.Request
	cmd := &cobra.Command{
		Use: "apply [SOURCE]", Short: "Stage an update for the next boot", Args: cobra.MaximumNArgs(1),
		Long: "Download and verify an update, and write it to the other slot. Pods keep running, and the next boot tries it.\n" + releaseHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := n.completeRequest(&request, args); err != nil {
				return err
			}
			offer, err := n.stage(cmd, request)
			if err != nil {
				return err
			}
			if offer.Verdict == update.Older || offer.Verdict == update.Rejected {
				return refuse(cmd, offer, errors.New(offer.Detail))
			}
			if err := show(cmd, offer, offer.Detail+"\n"); err != nil || offer.Verdict != update.AlreadyStaged {
				return err
			}
			return n.rebootIfAsked(cmd)
		},
	}
	addVersionFlag(cmd, &request)
	cmd.Flags().BoolVar(&request.AllowOlder, "allow-older", false, "take a version that is older than the running one")
	cmd.Flags().BoolVar(&request.Retry, "retry", false, "take a version that this node has given up")
	addRebootFlag(cmd)
	return cmd
}

// stage outlasts the operator's session, and cleans up after an interrupt.
func (n Node) stage(cmd *cobra.Command, request update.Request) (update.Offer, error) {
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return n.updater(cmd).Stage(ctx, request)
}

func addRebootFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("reboot", false, "reboot into that version at once, which ends all pods")
}

func (n Node) rebootIfAsked(cmd *cobra.Command) error {
	if asked, _ := cmd.Flags().GetBool("reboot"); !asked {
		return nil
	}
	return n.System.Run(cmd.Context(), "systemctl", "reboot")
}

func (n Node) updateStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show both slots, what boots next, and why a version was given up", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := n.showVersions(cmd)
			return err
		},
	}
}

func (n Node) showVersions(cmd *cobra.Command) (update.Status, error) {
	s, err := n.updater(cmd).Status()
	if err != nil {
		return s, err
	}
	rows := [][]string{{"running", s.Running}, {"phase", string(s.Phase)}, {"next boot", s.NextBoot}}
	for _, slot := range s.Slots {
		if slot.TriesLeft > 0 {
			slot.State += fmt.Sprintf(", tries left: %d", slot.TriesLeft)
		}
		rows = append(rows, []string{"slot", slot.Version + ": " + slot.State})
	}
	for _, d := range s.GivenUp {
		rows = append(rows, []string{map[bool]string{true: "rejected", false: "postponed"}[d.Rejected], d.Version + ": " + d.Reason})
	}
	if !s.CheckedAt.IsZero() {
		rows = append(rows, []string{"last check", s.CheckedAt.UTC().Format(time.RFC3339)})
	}
	return s, show(cmd, s, table(rows))
}

func (n Node) updateCancelCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cancel", Short: "Call off a staged update or rollback", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := n.updater(cmd).Cancel()
			if err == nil {
				_, err = n.showVersions(cmd)
			}
			return err
		},
	}
}

func (n Node) rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback", Short: "Return to the last version at the next boot", Args: cobra.NoArgs,
		Long: "Return to the version in the other slot at the next boot. If an update is staged there, call that off.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := n.updater(cmd).Rollback(cmd.Context()); err != nil {
				return err
			}
			if s, err := n.showVersions(cmd); err != nil || s.Phase != update.Staged {
				return err
			}
			return n.rebootIfAsked(cmd)
		},
	}
	addRebootFlag(cmd)
	return cmd
}
