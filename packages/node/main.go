// Command fastiov-node prepares the node's VFs and huge pages, and is the daemon that leases them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/pcidp"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/tuned"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/daemon"
	"fastiov/packages/node/internal/deviceplugin"
	"fastiov/packages/node/internal/firewall"
	"fastiov/packages/node/internal/prepare"
	"fastiov/packages/node/internal/refill"
	"fastiov/packages/node/internal/state"
	"fastiov/packages/node/internal/strays"
	"fastiov/packages/node/internal/templates"
)

const usage = `Usage: fastiov-node COMMAND

  prepare   reserve huge pages and make the VF pools (fastiov-pools.service)
  hotplug   make the VF pools alone (fastiov-pools-hotplug.service)
  templates save the booted guests that pods have asked for (fastiov-templates.service)
  serve     lease VFs and guest memory (fastiov-node.service)
  warm      boot the warm guests that the daemon asks for (fastiov-warm.service)
  tidy      remove the network namespaces that a killed containerd left (containerd.service)

systemd runs these. To look at the node, use fastiovctl.
`

func main() {
	commands := map[string]func() error{
		"prepare": onNode(prepareNode),
		"templates": onNode(func(ctx context.Context, node prepare.Node) error {
			return templates.Make(ctx, template.Local(), node.Config.Timeouts.Start)
		}),
		"hotplug": onNode(func(ctx context.Context, node prepare.Node) error { return node.Pools(ctx) }),
		"serve":   onNode(serve),
		"warm":    onNode(keepWarm),
		"tidy":    func() error { return strays.Remove(strays.Folder) },
	}
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withoutTime})))
	if err := commands[os.Args[1]](); err != nil {
		slog.Error("failed", "command", os.Args[1], "error", err)
		os.Exit(1)
	}
}

// onNode gives a command the node's state and its configuration.
func onNode(command func(context.Context, prepare.Node) error) func() error {
	return func() error {
		store, err := state.Open(state.Root)
		if err != nil {
			return err
		}
		return command(context.Background(), prepare.Node{Host: device.Local(), Store: store, CDI: cdi.Local, Config: config.Adopt(config.Path, config.LastGoodPath)})
	}
}

// withoutTime leaves the time of each line to the journal.
func withoutTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

func prepareNode(ctx context.Context, node prepare.Node) error {
	err := node.All(ctx)
	if guest := node.Config.Guest; node.Config.FastPath.GuestTemplates {
		usual := template.Shape{MemoryBytes: hugepages.RoundUp(guest.DefaultMemory), VCPUs: guest.DefaultVCPUs}
		err = errors.Join(err, template.Local().Request(usual))
	}
	return err
}

func serve(ctx context.Context, node prepare.Node) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	listeners, err := activation.Listeners()
	if err != nil {
		return err
	}
	if len(listeners) != 1 || listeners[0] == nil {
		return errors.New("systemd passed no socket: use `systemctl start fastiov-node`")
	}
	options := daemon.Options{
		Config: node.Config, Host: node.Host, Store: node.Store, Firewall: &firewall.Pods{}, EndGuest: endGuest,
		Timelines: timeline.Folder, WarmFolder: handover.WarmFolder, KataFolder: kata.Folder, CPUs: runtime.NumCPU(), Tuned: tuned.Local, CDI: node.CDI,
	}
	inCluster := node.Config.Host.Kubernetes.On()
	if inCluster {
		options.Allocations = deviceplugin.Allocations
	}
	d, err := daemon.New(options)
	if err != nil {
		return err
	}
	defer d.Close()
	if inCluster {
		go deviceplugin.Plugin{
			Offers: d.Offers, Identify: node.Host.Identify, Pools: node.Config.Pools, ConfigPath: pcidp.Path,
			Registry: deviceplugin.Registry, InfoFolder: deviceplugin.InfoFolder, Interval: 5 * time.Second,
		}.Run(ctx)
	}
	d.Serve(ctx, listeners[0])
	return nil
}

func keepWarm(ctx context.Context, node prepare.Node) error {
	if node.Config.Warm.MaxGuests == 0 {
		return nil
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return refill.Run(ctx, daemon.Refillers(runtime.NumCPU()))
}

func endGuest(ctx context.Context, cgroupParent, sandboxID string) error {
	path, err := vmm.GroupPath(cgroupParent, sandboxID)
	if err != nil {
		return err
	}
	return (&vmm.Group{Path: path}).Destroy(ctx)
}
