// Package daemon owns the node's VFs and guest memory: it leases them, and takes them back.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/tuned"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/queue"
	"fastiov/packages/node/internal/state"
	"fastiov/packages/node/internal/taps"
)

// Device is a pod's network device, whatever its kind.
type Device interface {
	// Check fails if a guest would get no traffic through the device. It never waits.
	Check() error
	// Configure applies settings to a device that has the default ones, and Reset restores those.
	Configure(nodeapi.Settings) error
	Reset() error
	// Verify fails if the device no longer has the settings.
	Verify(nodeapi.Settings) error
	// Held reports whether a process still has the device. No VMM may be about to open it.
	Held() bool
}

// Options is all that the daemon takes from outside.
type Options struct {
	Config   config.Config
	Host     device.Host
	Store    state.Store
	Firewall Firewall
	// Links is nil for the kernel's.
	Links taps.Links
	// EndGuest kills what is left of a sandbox's processes.
	EndGuest func(ctx context.Context, cgroupParent, sandboxID string) error
	// Timelines is the folder of the sandboxes' timelines.
	Timelines string
	// WarmFolder has the sockets of warm shims, and a link to its shim's for each sandbox that has claimed one.
	WarmFolder string
	// CDI gets the device files of the pools that hand those out.
	CDI cdi.Folder
	// Tuned has the limits on starts, if it exists.
	Tuned tuned.File
	// KataFolder holds Kata's configuration, if it exists.
	KataFolder string
	// Allocations maps each VF that kubelet has given out to its pod's NAMESPACE/NAME. It is nil outside a cluster.
	Allocations func(context.Context) (map[string]string, error)
	// CPUs is the most vCPUs that a pod's limit can get it. It also sets how many pods start at once.
	CPUs int
}

// Daemon is the node's books. Each change is in the store before its caller hears of it.
type Daemon struct {
	opts Options
	// cores are for dedicated pods.
	cores []device.Core
	// life ends the background work, which a later daemon takes up from the store.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	// starts has a lock of its own, which may be taken under mu. It is not in the store.
	starts *queue.Queue
	// taps has its own lock too, and is called without mu.
	taps *taps.Pool
	// updatingFirewall is taken before mu, so that an older list never replaces a newer.
	updatingFirewall sync.Mutex

	// mu guards all below. It is held over tmpfs and sysfs, and never over netlink, VFIO or a wait.
	mu sync.Mutex
	// changed is closed, and replaced, when something that a call may wait for has happened.
	changed    chan struct{}
	reader     *state.InventoryReader
	inventory  state.Inventory
	leases     map[string]*lease
	guests     map[string]*guest
	quarantine map[string]string
	stages     stageTimes
	limits     limits
	warm       warmPool
	// firewallProblem is from its last update.
	firewallProblem string
}

// New reads the store, and settles what happened while no daemon ran.
func New(opts Options) (*Daemon, error) {
	if err := os.MkdirAll(opts.Timelines, 0o700); err != nil {
		return nil, err
	}
	d := &Daemon{
		opts:    opts,
		cores:   opts.Host.QuietCores(opts.Config.Host.Dedicated.CPUs),
		starts:  queue.New(nodeapi.Limits{}, opts.Config.Timeouts.Start),
		changed: make(chan struct{}),
		reader:  opts.Store.InventoryReader(),
		inventory: state.Inventory{
			PoolProblems: []string{"the pools have not been made: see `systemctl status fastiov-pools`"},
		},
		leases: map[string]*lease{},
		guests: map[string]*guest{},
		stages: newStageTimes(),
		warm:   newWarmPool(opts),
	}
	d.LoadLimits()
	d.life, d.end = context.WithCancel(context.Background())
	if err := d.recover(); err != nil {
		d.Close()
		return nil, fmt.Errorf("reading the node's records: %w", err)
	}
	logFailure("listing the pods for the firewall", d.updateFirewall())
	d.background.Go(d.sweepRegularly)
	d.background.Go(d.trimRegularly)
	return d, nil
}

// Close stops the background work. It takes nothing from any pod.
func (d *Daemon) Close() {
	d.end()
	d.background.Wait()
	d.reader.Close()
}

// Server returns the daemon's calls.
func (d *Daemon) Server() rpc.Server {
	s := rpc.Server{}
	nodeapi.AwaitTurn.Handle(s, noReply(d.AwaitTurn))
	nodeapi.EndTurn.Handle(s, noReply(d.EndTurn))
	d.handleLimits(s)
	nodeapi.Lease.Handle(s, d.Lease)
	nodeapi.FindUplink.Handle(s, d.FindUplink)
	nodeapi.Locate.Handle(s, d.Locate)
	nodeapi.Inspect.Handle(s, d.Inspect)
	nodeapi.Release.Handle(s, noReply(d.Release))
	nodeapi.Collect.Handle(s, d.Collect)
	nodeapi.Serves.Handle(s, noReply(d.Serves))
	nodeapi.ServesSoftware.Handle(s, noReply(d.ServesSoftware))
	nodeapi.ListSoftware.Handle(s, d.ListSoftware)
	nodeapi.Admit.Handle(s, d.Admit)
	nodeapi.Launched.Handle(s, noReply(d.Launched))
	nodeapi.Leave.Handle(s, noReply(d.Leave))
	nodeapi.FindPort.Handle(s, d.FindPort)
	nodeapi.Park.Handle(s, noReply(d.Park))
	nodeapi.WantsWarm.Handle(s, d.WantsWarm)
	nodeapi.ReserveWarm.Handle(s, d.ReserveWarm)
	nodeapi.Warmed.Handle(s, noReply(d.Warmed))
	nodeapi.DrainWarm.Handle(s, noReply(d.DrainWarm))
	nodeapi.Quarantine.Handle(s, noReply(d.Quarantine))
	nodeapi.Reinstate.Handle(s, noReply(d.Reinstate))
	nodeapi.Describe.Handle(s, func(context.Context, rpc.Empty) (nodeapi.Node, error) { return d.Describe(), nil })
	nodeapi.StageTimes.Handle(s, func(context.Context, rpc.Empty) (map[string]nodeapi.Histogram, error) { return d.StageTimes(), nil })
	return s
}

func noReply[Request any](handler func(context.Context, Request) error) func(context.Context, Request) (rpc.Empty, error) {
	return func(ctx context.Context, in Request) (rpc.Empty, error) { return rpc.Empty{}, handler(ctx, in) }
}

func (d *Daemon) device(vf device.VF) Device {
	if vf.IsMediated() {
		return d.opts.Host.Mediated(vf)
	}
	return d.opts.Host.Function(vf)
}

// announce wakes all that wait. mu is held.
func (d *Daemon) announce() {
	close(d.changed)
	d.changed = make(chan struct{})
}

// awaitChange lets go of mu until the next announcement, or the end of ctx.
func (d *Daemon) awaitChange(ctx context.Context) error {
	changed := d.changed
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// refresh takes up a new inventory. mu is held.
func (d *Daemon) refresh() {
	if inventory, err := d.reader.Next(); err != nil {
		slog.Error("the inventory is unreadable", "error", err)
	} else if inventory != nil {
		d.inventory = *inventory
	}
}

// forgetIfGone removes the timeline of a sandbox that has nothing left. mu is held.
func (d *Daemon) forgetIfGone(sandboxID string) {
	if sandboxID == "" || d.guests[sandboxID] != nil || len(d.leasesOf(sandboxID)) > 0 {
		return
	}
	d.countStages(sandboxID)
	delete(d.stages.counted, sandboxID)
	logFailure("removing a timeline", os.RemoveAll(filepath.Join(d.opts.Timelines, sandboxID)))
}

// logFailure is for work that is tried again later, such as removing a file that the next daemon finds stale.
func logFailure(doing string, err error) {
	if err != nil {
		slog.Error(doing, "error", err)
	}
}

func checkID(id string) error {
	if err := nodeapi.CheckID(id); err != nil {
		return rpc.Errorf(nodeapi.CodeInvalid, "sandbox %v", err)
	}
	return nil
}
