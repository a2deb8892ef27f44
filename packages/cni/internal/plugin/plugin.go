// Package plugin carries out the CNI commands.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"

	"fastiov/packages/cni/internal/netconf"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/timeline"
)

// Plugin is what the commands take from outside. It sets no deadlines: the daemon bounds its own
// waits, but for the queue, and the runtime kills a plugin that it has given up on.
type Plugin struct {
	Dial     rpc.Dialer
	Timeline func(sandboxID string) timeline.Record
	// Folders is where a network's file is looked for, to name it in an error.
	Folders []string
	// DANFolder is where upstream Kata looks for a sandbox's devices.
	DANFolder string
	Desk      moving.Desk
	Holds     moving.Holds
	Stdout    io.Writer
}

// call is one run of the plugin.
type call struct {
	Plugin
	args    *skel.CmdArgs
	network netconf.Network
	// refused is what is wrong with the configuration.
	refused error
}

// Funcs returns the commands.
func (p Plugin) Funcs() skel.CNIFuncs {
	return skel.CNIFuncs{
		Add:    p.command("ADD", (*call).add),
		Del:    p.command("DEL", (*call).del),
		Check:  p.command("CHECK", (*call).check),
		GC:     p.command("GC", (*call).collect),
		Status: p.command("STATUS", (*call).status),
	}
}

func (p Plugin) command(name string, run func(*call, context.Context) error) func(*skel.CmdArgs) error {
	return func(args *skel.CmdArgs) error {
		c := &call{Plugin: p, args: args}
		c.network, c.refused = netconf.Parse(args.StdinData, args.Args)
		log, closeLog := c.openLog()
		defer closeLog()
		log = log.With("command", name, "network", c.network.Name, "sandbox", args.ContainerID, "interface", args.IfName)
		log.Debug("called", "netns", args.Netns, "configuration", string(args.StdinData))

		var err error
		// A pod must be removable whatever has become of its network's configuration.
		if c.refused != nil && name != "DEL" {
			err = rpc.Errorf(nodeapi.CodeInvalid, "%v", c.refused)
		} else {
			err = run(c, context.Background())
		}
		if err != nil {
			log.Error("failed", "error", err)
			return c.explain(err)
		}
		log.Info("done")
		return nil
	}
}

// openLog logs to logFile, or else to the runtime if logLevel asks for more than it is told anyway.
func (c *call) openLog() (log *slog.Logger, closeLog func()) {
	options := &slog.HandlerOptions{Level: c.network.LogLevel}
	if c.network.LogFile != "" {
		file, err := os.OpenFile(c.network.LogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err == nil {
			return slog.New(slog.NewTextHandler(file, options)), func() { _ = file.Close() }
		}
		slog.Warn("logFile can't be written", "error", err)
	}
	if c.network.LogLevel < slog.LevelInfo {
		return slog.New(slog.NewTextHandler(os.Stderr, options)), func() {}
	}
	return slog.New(slog.DiscardHandler), func() {}
}

// explain gives an error the specification's code, and the network's name.
func (c *call) explain(err error) *types.Error {
	code := types.ErrInternal
	if coded, ok := errors.AsType[*types.Error](err); ok {
		code = coded.Code
	}
	switch rpc.Code(err) {
	case nodeapi.CodeInvalid:
		code = types.ErrInvalidNetworkConfig
	case nodeapi.CodeExhausted:
		code = types.ErrTryAgainLater
	case nodeapi.CodeNotFound:
		code = types.ErrUnknownContainer
	}
	return types.NewError(code, fmt.Sprintf("%s: %v", netconf.Label(c.network.Name, c.Folders), err), "")
}

func (c *call) attachment() nodeapi.Attachment {
	return nodeapi.Attachment{SandboxID: c.args.ContainerID, IfName: c.args.IfName, Network: c.network.Name}
}

func (c *call) del(ctx context.Context) error {
	_, err := nodeapi.Release.Call(ctx, c.Dial, c.attachment())
	if err != nil {
		// The address stays with the lease until the runtime tries again.
		return err
	}
	// An IPAM plugin that fails on a refused configuration, or is not there, gave nothing out on it.
	if ipamErr := c.ipam().del(ctx); c.refused == nil && rpc.Code(ipamErr) != nodeapi.CodeInvalid {
		err = ipamErr
	}
	return errors.Join(err, c.endHolds(), c.removeFromDAN(c.attachment()), removeDummy(c.args))
}

func (c *call) check(ctx context.Context) error {
	device, err := nodeapi.Inspect.Call(ctx, c.Dial, c.attachment())
	if err != nil {
		return err
	}
	previous, err := c.previousResult()
	if err != nil {
		return err
	}
	if err := checkResult(previous, device.Interface); err != nil {
		return err
	}
	if err := checkDummy(c.args, device.Interface); err != nil {
		return err
	}
	if c.ownHolds() != nil {
		return nil
	}
	return c.ipam().check(ctx)
}

func (c *call) collect(ctx context.Context) error {
	request := nodeapi.CollectRequest{Network: c.network.Name}
	for _, valid := range c.network.Valid {
		request.Valid = append(request.Valid, nodeapi.Attachment{SandboxID: valid.ContainerID, IfName: valid.IfName, Network: c.network.Name})
	}
	released, err := nodeapi.Collect.Call(ctx, c.Dial, request)
	if err != nil {
		return err
	}
	for _, attachment := range released {
		err = errors.Join(err, c.removeFromDAN(attachment))
	}
	return errors.Join(err, c.ipam().collect(ctx, released))
}

// status does not fail for a pool that is merely full: the runtime would call the whole node not ready.
func (c *call) status(ctx context.Context) error {
	var err error
	if c.network.Software != nil {
		err = c.servesSoftware(ctx)
	} else if c.network.NoDevice {
		_, err = nodeapi.Describe.Call(ctx, c.Dial, rpc.Empty{})
	} else {
		_, err = nodeapi.Serves.Call(ctx, c.Dial, c.network.Selector)
	}
	if err == nil {
		err = c.ipam().status(ctx)
	}
	if err != nil {
		return types.NewError(types.ErrPluginNotAvailable, err.Error(), "")
	}
	return nil
}
