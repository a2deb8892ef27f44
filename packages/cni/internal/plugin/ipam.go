package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/containernetworking/cni/pkg/invoke"
	current "github.com/containernetworking/cni/pkg/types/100"
	"golang.org/x/sys/unix"

	"fastiov/packages/cni/internal/netconf"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// ipam runs the network's IPAM plugin. With none, each command succeeds.
//
// Debian's plugins know the specification only up to 1.0. That differs from 1.1 in GC and STATUS
// alone, so the other commands are sent as 1.0, and no ADD pays for asking the plugin's version.
type ipam struct {
	network netconf.Network
	args    invoke.Args
}

const (
	spec10 = "1.0.0"
	spec11 = "1.1.0"
)

func (c *call) ipam() ipam {
	return ipam{c.network, invoke.Args{
		ContainerID: c.args.ContainerID, NetNS: c.args.Netns, IfName: c.args.IfName, PluginArgsStr: c.args.Args, Path: c.args.Path,
	}}
}

func (i ipam) find() (string, error) {
	path, err := invoke.FindInPath(i.network.IPAM, filepath.SplitList(i.args.Path))
	if err != nil {
		return "", rpc.Errorf(nodeapi.CodeInvalid, `ipam.type: %v; accepted: an installed IPAM plugin, such as "host-local" or "static"`, err)
	}
	return path, nil
}

func (i ipam) configuration(command string) ([]byte, error) {
	conf := maps.Clone(i.network.Raw)
	if i.network.CNIVersion == spec11 && command != "GC" && command != "STATUS" {
		conf["cniVersion"] = json.RawMessage(`"` + spec10 + `"`)
		var previous map[string]json.RawMessage
		if json.Unmarshal(conf["prevResult"], &previous) == nil && previous != nil {
			previous["cniVersion"] = conf["cniVersion"]
			conf["prevResult"], _ = json.Marshal(previous)
		}
	}
	return json.Marshal(conf)
}

func (i ipam) run(ctx context.Context, command string) (*current.Result, error) {
	if i.network.IPAM == "" {
		return &current.Result{}, nil
	}
	path, err := i.find()
	if err != nil {
		return nil, err
	}
	conf, err := i.configuration(command)
	if err != nil {
		return nil, err
	}
	if i.args.Command = command; i.network.IPAM == netconf.DHCP {
		_, i.args.IfName = dhcpLinks(i.args.IfName)
	}
	defer quietenChildren()()
	if command != "ADD" {
		return nil, i.blame(invoke.ExecPluginWithoutResult(ctx, path, conf, &i.args, nil))
	}
	result, err := invoke.ExecPluginWithResult(ctx, path, conf, &i.args, nil)
	if err != nil {
		return nil, i.blame(err)
	}
	return current.NewResultFromResult(result)
}

// quietenChildren is for a plugin that is built on a stock Go, as most are. That would prepare for each of the node's
// processors, and have its monitor wake every 20 µs. A child inherits the timer slack of the thread that makes it.
func quietenChildren() (unlockThread func()) {
	_ = os.Setenv("GOMAXPROCS", "1")
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(5*time.Millisecond), 0, 0, 0)
	return runtime.UnlockOSThread
}

func (i ipam) blame(err error) error {
	if err != nil {
		return fmt.Errorf("ipam (%s): %w", i.network.IPAM, err)
	}
	return nil
}

func (i ipam) add(ctx context.Context) (*current.Result, error) {
	result, err := i.run(ctx, "ADD")
	if err != nil {
		return nil, err
	}
	for _, address := range i.network.Addresses {
		result.IPs = append(result.IPs, &current.IPConfig{Address: *podnet.IPNet(address)})
	}
	if i.network.IPAM != "" && len(result.IPs) == 0 {
		return nil, i.blame(errors.New("it returned no address"))
	}
	return result, nil
}

func (i ipam) del(ctx context.Context) error {
	_, err := i.run(ctx, "DEL")
	return err
}

func (i ipam) check(ctx context.Context) error {
	_, err := i.run(ctx, "CHECK")
	return err
}

// runIfKnown runs a command that is new in 1.1, if the plugin knows that.
func (i ipam) runIfKnown(ctx context.Context, command string) error {
	if i.network.IPAM == "" {
		return nil
	}
	path, err := i.find()
	if err != nil {
		return err
	}
	info, err := invoke.GetVersionInfo(ctx, path, nil)
	if err != nil || !slices.Contains(info.SupportedVersions(), spec11) {
		return i.blame(err)
	}
	_, err = i.run(ctx, command)
	return err
}

func (i ipam) status(ctx context.Context) error { return i.runIfKnown(ctx, "STATUS") }

// collect also sends a DEL for each stale attachment: many plugins lack GC, or do nothing in it.
func (i ipam) collect(ctx context.Context, stale []nodeapi.Attachment) error {
	err := i.runIfKnown(ctx, "GC")
	for _, attachment := range stale {
		i.args.ContainerID, i.args.IfName = attachment.SandboxID, attachment.IfName
		err = errors.Join(err, i.del(ctx))
	}
	return err
}
