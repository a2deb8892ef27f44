package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/probe"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/config"
)

// The commands of this file are for the units of an update.

func (n Node) probe() probe.Node {
	c := n.inForce()
	return probe.Node{Host: n.Host, Config: c, Describe: n.describe}
}

func (n Node) trialCommand() *cobra.Command {
	return &cobra.Command{
		Use: "trial", Short: "Prove a new version, or fail and have the last one boot next", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p := n.probe()
			return n.updater(cmd).Try(cmd.Context(), update.Examiner{
				Pause: 5 * time.Second, LinkTimeout: p.Config.Host.Update.Schedule().LinkTimeout,
				Probe: func(ctx context.Context, withVF bool, begin func()) error {
					// systemd reboots a node whose probe hangs.
					_, _ = daemon.SdNotify(false, fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", (p.Limit()+time.Minute).Microseconds()))
					// A node that runs pods and can't be reached is lost too.
					for _, unit := range []string{"ssh.service", "systemd-networkd.service"} {
						if n.System.Run(ctx, "systemctl", "is-failed", unit) == nil {
							return errors.New(unit + " has failed")
						}
					}
					return p.Run(ctx, withVF, begin)
				},
			})
		},
	}
}

func (n Node) reportCommand() *cobra.Command {
	return &cobra.Command{
		Use: "report", Short: "Say why the other slot's version was given up", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			u := n.updater(cmd)
			s, err := u.Status()
			if err != nil {
				return err
			}
			if d, found := s.LastDeparture(); found {
				u.Say("This is %s. Version %s was given up, because %s", s.Running, d.Version, d.Reason)
			}
			var installed []string
			for _, slot := range s.Slots {
				installed = append(installed, slot.Version)
			}
			return errors.Join(u.Record(), config.KeepOnlyVersions(n.LastGoodPath, installed))
		},
	}
}

func (n Node) scheduledCommand() *cobra.Command {
	return &cobra.Command{
		Use: "scheduled", Short: "Stage an update, and reboot if the window is open", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			u := n.updater(cmd)
			s, err := u.Status()
			if err != nil || s.Phase == update.Trial {
				return err
			}
			var request update.Request
			var offer update.Offer
			if err = n.completeRequest(&request, nil); err == nil {
				offer, err = n.stage(cmd, request)
			}
			switch {
			case errors.Is(err, update.ErrBusy):
				return nil
			case err == nil:
				u.Say("%s", offer.Detail)
			}
			// What is staged already needs no server.
			return errors.Join(err, n.rebootInWindow(cmd, u))
		},
	}
}

func (n Node) rebootInWindow(cmd *cobra.Command, u update.Node) error {
	ctx, watch := cmd.Context(), u.Watch()
	var s update.Status
	var err error
	// A node in a cluster may wait for hours, in which any of this can change.
	due := func() bool {
		s, err = watch()
		return err == nil && n.rebootIsDue(ctx, u, s)
	}
	if !due() {
		return err
	}
	reboot := func() error {
		u.Say("Rebooting into %s", s.NextBoot)
		return n.System.Run(ctx, "systemctl", "reboot")
	}
	if !n.inForce().Host.Kubernetes.On() {
		return reboot()
	}
	failure := n.whileDrained(cmd, due, reboot)
	return errors.Join(failure, err)
}

func (n Node) rebootIsDue(ctx context.Context, u update.Node, s update.Status) bool {
	p := n.probe()
	settings := p.Config.Host.Update
	if s.Phase != update.Staged || !settings.Automatic || !settings.Schedule().RebootWindow.Contains(time.Now()) {
		return false
	}
	if settings.Version != "" && settings.Version != s.NextBoot {
		u.Say("No reboot: %s boots next, and update.version is %s", s.NextBoot, settings.Version)
		return false
	}
	if node, err := n.describe(ctx); err == nil && errors.Is(p.Obstacle(node, len(node.VFs) > 0), probe.ErrNoLink) {
		u.Say("No reboot: %s could not be proven while %v", s.NextBoot, probe.ErrNoLink)
		return false
	}
	return true
}
