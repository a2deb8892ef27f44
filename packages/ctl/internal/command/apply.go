package command

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/delivery"
	"fastiov/packages/ctl/internal/isolation"
	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/services"
	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

// changes is what an applied node.toml did.
type changes struct {
	Applied     []string `json:"applied"`
	NeedsReboot []string `json:"needs_reboot"`
	// Problems say why, and where else the node has less than the file asks for.
	Problems []string `json:"problems"`
}

func (c changes) String() (text string) {
	if len(c.Applied) > 0 {
		text = "Applied: " + strings.Join(c.Applied, ", ") + "\n"
	} else {
		text = "Nothing has changed.\n"
	}
	for _, problem := range c.Problems {
		text += "  " + printable(problem) + "\n"
	}
	if len(c.NeedsReboot) > 0 {
		return text + "Needs a reboot: " + strings.Join(c.NeedsReboot, ", ") + "\n"
	}
	return text + "Nothing needs a reboot.\n"
}

func (n Node) configApplyCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "apply [SOURCE]", Short: "Apply a node.toml, and say what needs a reboot", Args: cobra.MaximumNArgs(1),
		Long: "Apply " + n.ConfigPath + ", and say what needs a reboot. No running pod is disturbed.\n" +
			sourceHelp + " If it is accepted, it replaces that file first.",
		RunE: func(cmd *cobra.Command, args []string) error {
			result := struct {
				configVerdict
				changes
			}{changes: changes{[]string{}, []string{}, []string{}}}
			d, err := n.readDocument(cmd.Context(), args)
			if err == nil && !force {
				if err = n.checkStillReachable(d); err != nil {
					err = fmt.Errorf("%w; --force applies it anyway", err)
				}
			}
			if err == nil {
				err = n.locked(func() error { return n.applyByHand(cmd.Context(), d, len(args) > 0, &result.changes) })
			}
			if err != nil {
				result.configVerdict = configVerdict{d.name, false, errorLines(err)}
				return refuse(cmd, result, err)
			}
			result.configVerdict = configVerdict{d.name, true, []string{}}
			return show(cmd, result, result.String())
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "apply a file that leaves the node with no SSH key, shuts your address out, or names a port that it lacks")
	return cmd
}

func (n Node) applyByHand(ctx context.Context, d document, replaces bool, done *changes) error {
	if replaces {
		if err := n.inbox().Replace(d.text); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	before, address := n.System.Applied().Node.ConfigURL, d.config.Host.Node.ConfigURL
	if err := n.apply(ctx, done); err != nil {
		return err
	}
	switch address {
	case "":
		// Or a server that came back would undo this.
		return os.RemoveAll(n.System.Root + urlFile)
	case before:
		return nil
	}
	if err := atomicfile.Write(n.System.Root+urlFile, []byte(address)); err != nil {
		return err
	}
	return n.System.Run(ctx, "systemctl", "restart", "--no-block", "fastiov-fetch-config")
}

// checkStillReachable matters because a node has no password to fall back on.
func (n Node) checkStillReachable(d document) error {
	err := n.System.CheckPorts(d.config.Host.Management)
	own, _ := os.ReadFile(n.System.Root + "/root/.ssh/authorized_keys")
	if err == nil && len(own) == 0 && len(d.config.Host.SSH.AuthorizedKeys) == 0 && len(n.System.Applied().SSH.AuthorizedKeys) > 0 {
		err = errors.New("ssh.authorized_keys: this would remove the node's last SSH key")
	}
	client, _, _ := strings.Cut(n.SSHConnection, " ")
	if address, unknown := netip.ParseAddr(client); err == nil && unknown == nil && !d.config.Host.Firewall.Allows(address) {
		err = fmt.Errorf("firewall.allow_from: this would shut out %s, which you are logged in from", address)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\nnothing was applied, since the node might not be reachable again", d.name, err)
	}
	return nil
}

func (n Node) inbox() delivery.Inbox {
	return delivery.Inbox{ConfigPath: n.ConfigPath, RecordFolder: n.System.Root + delivery.RecordFolder}
}

// locked runs one change of configuration at a time, and to its end even if that cuts the operator's session off.
func (n Node) locked(change func() error) error {
	unlock, err := lock.Take(n.System.Root+services.Folder, nil)
	if err != nil {
		return fmt.Errorf("%w; run this on a FastIOV node", err)
	}
	defer unlock()
	signal.Ignore(syscall.SIGHUP)
	return change()
}

// apply brings the running node to its node.toml.
func (n Node) apply(ctx context.Context, done *changes) error {
	c, refused := config.InForce(n.ConfigPath, n.LastGoodPath)
	if refused != nil {
		return refused
	}
	if err := errors.Join(config.Keep(c, n.LastGoodPath), config.Keep(c, config.PathOfVersion(n.LastGoodPath, n.version()))); err != nil {
		return err
	}
	// A daemon that fails must not keep the operator from mending the rest.
	node, daemonErr := n.applyToDaemon(ctx, c, done)
	cores := n.setCoresAside(ctx, c)
	if n.isolation().Waits(c.Host.Dedicated.CPUs) {
		done.NeedsReboot = append(done.NeedsReboot, "dedicated")
	}
	outcome, err := n.System.Apply(ctx, c.Host, daemonErr != nil || len(node.Sandboxes) > 0)
	done.Applied = append(done.Applied, outcome.Applied...)
	done.Problems = append(done.Problems, slices.Concat(node.MemoryProblems, node.PoolProblems)...)
	if node.MemoryWaits {
		done.NeedsReboot = append(done.NeedsReboot, "memory")
	}
	if node.PoolsWait {
		done.NeedsReboot = append(done.NeedsReboot, "pool")
	}
	if outcome.ManagementWaits {
		done.NeedsReboot = append(done.NeedsReboot, "management")
		done.Problems = append(done.Problems, "the management network keeps its ports and addresses, since a change of ports, bond, "+
			"VLAN or MTU could take the pods' link down: run `fastiovctl config apply` when they have ended")
	}
	return errors.Join(daemonErr, cores, err)
}

func (n Node) isolation() isolation.Node {
	return isolation.Node{Root: n.System.Root, Host: n.Host, Run: n.System.Run}
}

func (n Node) setCoresAside(ctx context.Context, c config.Config) error {
	return errors.Join(n.isolation().Prepare(c.Host.Dedicated.CPUs), n.isolation().Fence(ctx))
}

func (n Node) applyToDaemon(ctx context.Context, c config.Config, done *changes) (nodeapi.Node, error) {
	node, err := n.describe(ctx)
	if err == nil && node.ConfigDigest == c.Digest() && !node.MemoryWaits && !node.PoolsWait {
		return node, nil
	}
	if err := n.System.Run(ctx, "systemctl", "restart", "fastiov-pools", "fastiov-node"); err != nil {
		return node, err
	}
	done.Applied = append(done.Applied, "daemon")
	return n.describe(ctx)
}
