package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/move"
	"fastiov/packages/ctl/internal/peers"
	"fastiov/packages/ctl/internal/testpod"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

func (n Node) moveCommands() []*cobra.Command {
	return []*cobra.Command{n.migrateCommand(), n.checkpointCommand(), n.restoreCommand(), n.resumeCommand(), n.receiveCommand(), n.addressesCommand()}
}

func (n Node) holds() moving.Holds { return moving.Holds(n.System.Root) + moving.LocalHolds }

// moving runs work with a context that a signal ends, so that work can leave the pod in good order.
func (n Node) moving(ctx context.Context, work func(context.Context, move.Node) error) error {
	containerd, err := testpod.Connect()
	if err != nil {
		return err
	}
	defer containerd.Close()
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	node := move.Node{Config: n.inForce(), Release: n.version(), Processor: n.Host.Processor(), Desk: moving.LocalDesk, Holds: n.holds()}
	node.Pods, node.Images = containerd.Clients()
	return work(ctx, node)
}

func (n Node) findDedicated(ctx context.Context, word string) (string, error) {
	pod, err := n.findGuest(ctx, word)
	if err == nil && len(pod.CPUs) == 0 {
		err = fmt.Errorf("%.140q can't move: only a pod of the handler %s can", word, nodeapi.DedicatedHandler)
	}
	return pod.SandboxID, err
}

func targetAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), peers.DefaultPort
	}
	_, isHost := spelling.Host(host)
	if _, err := netip.ParseAddrPort("0.0.0.0:" + port); err != nil || !isHost {
		return "", fmt.Errorf("%.140q is no node; accepted: a host's name or address, with a port if that is not %s", text, peers.DefaultPort)
	}
	return net.JoinHostPort(host, port), nil
}

func (n Node) migrateCommand() *cobra.Command {
	var downtime, timeout time.Duration
	cmd := &cobra.Command{
		Use: "migrate POD NODE", Short: "Move a dedicated pod to another node, while it runs", Args: cobra.ExactArgs(2),
		Long: "Move a dedicated pod to another node, while it runs. If that fails or is interrupted, the pod goes on here.\n" +
			podHelp + " NODE is HOST or HOST:PORT.",
		RunE: func(cmd *cobra.Command, args []string) error {
			if downtime < time.Millisecond || downtime > time.Minute || timeout <= 0 {
				return errors.New("--downtime accepts 1ms to 1m, and --timeout any time above 0")
			}
			address, err := targetAddress(args[1])
			if err != nil {
				return err
			}
			sandboxID, err := n.findDedicated(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("the pod has not moved in %s: raise --timeout or --downtime", timeout))
			defer cancel()
			return n.moving(ctx, func(ctx context.Context, node move.Node) error {
				done, err := node.Migrate(ctx, sandboxID, address, downtime)
				if done.SandboxID == "" {
					return err
				}
				return errors.Join(err, show(cmd, done, fmt.Sprintf("The pod is sandbox %s on %s. %d MiB were sent, and it stood still for %s.\n",
					printable(shortID(done.SandboxID)), args[1], done.Bytes/spelling.MiB, done.Stopped.Round(time.Millisecond))))
			})
		},
	}
	cmd.Flags().DurationVar(&downtime, "downtime", 100*time.Millisecond, "stop the guest once the rest of its memory can be sent in this time")
	cmd.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "give up after this time")
	return cmd
}

func (n Node) checkpointCommand() *cobra.Command {
	return &cobra.Command{
		Use: "checkpoint POD FILE", Short: "Save a dedicated pod in a new file, and remove the pod", Args: cobra.ExactArgs(2),
		Long: "Save a dedicated pod in a new file, and remove the pod. The file has all of its memory and secrets.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			sandboxID, err := n.findDedicated(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return n.moving(cmd.Context(), func(ctx context.Context, node move.Node) error {
				saved, err := node.Checkpoint(ctx, sandboxID, filepath.Clean(args[1]))
				if err != nil {
					return err
				}
				return show(cmd, saved, fmt.Sprintf("The pod is saved in %s, which has %d MiB.\n", saved.File, saved.Bytes/spelling.MiB))
			})
		},
	}
}

type sandboxReply struct {
	SandboxID string `json:"sandbox_id"`
}

func (n Node) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Let a pod go on from its checkpoint", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return n.moving(cmd.Context(), func(ctx context.Context, node move.Node) error {
				sandboxID, err := node.Restore(ctx, args[0])
				if sandboxID == "" {
					return err
				}
				return errors.Join(err, show(cmd, sandboxReply{sandboxID}, "The pod is sandbox "+shortID(sandboxID)+".\n"))
			})
		},
	}
}

func (n Node) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resume POD", Short: "Let a pod go on here, with its VF, whose move was cut short", Args: cobra.ExactArgs(1),
		Long: "Let a pod go on here, with its VF, whose move was cut short. Make sure first that it does not run on the other node.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			sandboxID, err := n.findDedicated(cmd.Context(), args[0])
			if err == nil {
				err = move.Resume(cmd.Context(), sandboxID)
			}
			if err != nil {
				return err
			}
			return show(cmd, sandboxReply{sandboxID}, "The pod runs here.\n")
		},
	}
}

func (n Node) receiveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "receive", Short: "Take the pods that other nodes send", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return n.moving(cmd.Context(), func(ctx context.Context, node move.Node) error {
				address := node.Config.Host.Migration.Listen
				if address == "" {
					return nil
				}
				listener, err := net.Listen("tcp", address)
				if err != nil {
					return err
				}
				context.AfterFunc(ctx, func() { _ = listener.Close() })
				return node.Serve(listener, n.inForce)
			})
		},
	}
}

func (n Node) addressesCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "addresses", Short: "List the addresses that are held for pods that have moved", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			holds, err := n.holds().All()
			rows := [][]string{{"ADDRESS", "NETWORK", "POD", "SANDBOX"}}
			for _, hold := range holds {
				rows = append(rows, []string{hold.Address.String(), hold.Network, hold.Pod, cmp.Or(shortID(hold.SandboxID), "away")})
			}
			return errors.Join(show(cmd, holds, table(rows)), err)
		},
	}
	list.AddCommand(&cobra.Command{
		Use: "release ADDRESS", Short: "Let new pods have the address of a pod that has ended elsewhere", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, _ := netip.ParseAddr(args[0]) // No hold has the zero value.
			holds, err := n.holds().All()
			released := []moving.Hold{}
			for _, hold := range holds {
				if hold.Address == address && hold.SandboxID == "" {
					released, err = append(released, hold), errors.Join(err, n.holds().Remove(hold))
				}
			}
			if err == nil && len(released) == 0 {
				err = fmt.Errorf("%.64q is held for no pod that is away: `fastiovctl addresses` lists those", args[0])
			}
			if err != nil {
				return err
			}
			return show(cmd, released, address.String()+" is free for new pods\n")
		},
	})
	return list
}
