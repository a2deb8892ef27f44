package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/node/internal/process"
	"fastiov/packages/node/internal/state"
)

// guest is a record, and what is known of its processes.
type guest struct {
	state.Guest
	shimExited, vmmExited bool
	// reserved is when this daemon booked it for the warm pool, and claimed when it found that a pod has its VF.
	reserved, claimed time.Time
	// watching ends when the guest does.
	watching context.Context
	unwatch  context.CancelFunc
}

// running and mayOpenDevices are false of a nil guest.
func (g *guest) running() bool        { return g != nil && g.Launched && !g.vmmExited }
func (g *guest) mayOpenDevices() bool { return g != nil && (!g.Launched || !g.vmmExited) }

// Admit implements nodeapi.Admit.
func (d *Daemon) Admit(ctx context.Context, in nodeapi.AdmitRequest) (nodeapi.Grant, error) {
	if err := checkID(in.SandboxID); err != nil {
		return nodeapi.Grant{}, err
	}
	shim, err := process.Find(in.ShimPID)
	if err != nil {
		return nodeapi.Grant{}, rpc.Errorf(nodeapi.CodeInvalid, "the shim's pid %d: %v", in.ShimPID, err)
	}
	settings, err := d.settingsFor(in)
	d.mu.Lock()
	defer d.mu.Unlock()
	var grant nodeapi.Grant
	if err != nil {
		err = rpc.Errorf(nodeapi.CodeInvalid, "%v", err)
	} else {
		grant, err = d.admitOrWait(ctx, in, shim, settings)
	}
	if err == nil {
		grant.Stages = d.starts.LeaveFirst(in.SandboxID)
	} else if rpc.Code(err) != nodeapi.CodeUnfit {
		slog.Warn("admission refused", "sandbox", in.SandboxID, "error", err)
		// With no lease, no DEL would end its turn.
		if d.guests[in.SandboxID] == nil {
			d.starts.End(in.SandboxID)
		}
	}
	return grant, err
}

// settingsFor reads the files for each pod, as Kata does.
func (d *Daemon) settingsFor(in nodeapi.AdmitRequest) (kata.Settings, error) {
	// Or a mistake in them would have a good version rejected. A cluster's tenant may have a namespace of that name.
	if in.Namespace == nodeapi.ProbeNamespace && !strings.Contains(in.CgroupParent, "kubepods") {
		return kata.Settings{}, nil
	}
	node, err := kata.Load(d.opts.KataFolder)
	if err != nil {
		return node, err
	}
	pod, err := node.With(in.Annotations)
	// A tenant's own parameters can stall its boot, which must hold nobody up.
	if len(pod.KernelParams) > len(node.KernelParams) {
		d.starts.End(in.SandboxID)
	}
	return pod, err
}

// admitOrWait waits for the warm guests that are in a pod's way to end. mu is held, and let go of meanwhile.
func (d *Daemon) admitOrWait(ctx context.Context, in nodeapi.AdmitRequest, shim process.ID, settings kata.Settings) (nodeapi.Grant, error) {
	ctx, cancel := context.WithTimeout(ctx, d.opts.Config.Timeouts.Call)
	defer cancel()
	for {
		grant, err := d.admit(in, shim, settings)
		if !errors.Is(err, errYielding) || d.awaitChange(ctx) != nil {
			return grant, err
		}
	}
}

func (d *Daemon) admit(in nodeapi.AdmitRequest, shim process.ID, settings kata.Settings) (nodeapi.Grant, error) {
	leases := d.leasesOf(in.SandboxID)
	devices, attached := []nodeapi.Device{}, in.HasLinks
	for _, l := range leases {
		if l.Configured && !l.Releasing {
			attached = true
			if !l.NoDevice {
				devices = append(devices, l.grant())
			}
		}
	}
	if !attached {
		return nodeapi.Grant{}, rpc.Errorf(nodeapi.CodeNotFound,
			`sandbox %s has no network of CNI type "fastiov": put one in /etc/cni/fastiov.d, and don't use the host's network`, in.SandboxID)
	}

	// A shim whose reply was lost may ask again.
	g := d.guests[in.SandboxID]
	if g != nil && (g.Shim != shim || g.Launched || g.Left) {
		return nodeapi.Grant{}, rpc.Errorf(nodeapi.CodeExists, "sandbox %s already has a guest, under the shim with pid %d", in.SandboxID, g.Shim.PID)
	}
	if g == nil {
		record := state.Guest{SandboxID: in.SandboxID, Name: in.Name, Namespace: in.Namespace, Shim: shim, CgroupParent: in.CgroupParent}
		var err error
		if record.MemoryBytes, record.VCPUs, err = d.size(in, settings); err != nil {
			return nodeapi.Grant{}, err
		}
		_, shares := sharesOf(leases)
		record.MemoryBytes += shares
		if in.Shape != nil {
			record.MemoryBytes, record.VCPUs = in.Shape.MemoryBytes, in.Shape.VCPUs
		}
		fits := d.fitsWarm(record, in, settings, leases)
		if err := d.house(&record, leases, fits, in.Dedicated); err != nil {
			return nodeapi.Grant{}, err
		}
		if err := d.opts.Store.Guests.Put(in.SandboxID, record); err != nil {
			return nodeapi.Grant{}, fmt.Errorf("recording the guest: %w", err)
		}
		g = d.adopt(record)
		d.noteAdmission(g, leases, fits)
		slog.Info("admitted", "sandbox", g.SandboxID, "memory", g.MemoryBytes, "vcpus", g.VCPUs, "numa_node", g.NUMANode, "warm", g.Warm != "")
	}
	return d.grant(g, settings.Tuning, devices), nil
}

func (d *Daemon) grant(g *guest, tuning nodeapi.Tuning, devices []nodeapi.Device) nodeapi.Grant {
	hugePages, _ := sharesOf(d.leasesOf(g.SandboxID))
	return nodeapi.Grant{
		Tuning: tuning, MemoryBytes: g.MemoryBytes, VCPUs: g.VCPUs, NUMANode: g.NUMANode, Devices: devices, Taps: d.tapsOf(g.SandboxID), Warm: g.Warm != "",
		CPUs: g.CPUs, HugePages: hugePages, FastPath: d.opts.Config.FastPath, CoreScheduling: d.opts.Config.Guest.CoreScheduling,
		StartTimeout: d.opts.Config.Timeouts.Start, CallTimeout: d.opts.Config.Timeouts.Call, HangTimeout: d.opts.Config.Timeouts.Hang,
	}
}

// Launched implements nodeapi.Launched. A VMM that has already exited is no error: its shim knows why.
func (d *Daemon) Launched(_ context.Context, in nodeapi.LaunchedRequest) error {
	if in.VMMPID <= 0 {
		return rpc.Errorf(nodeapi.CodeInvalid, "%d is no pid", in.VMMPID)
	}
	vmm, err := process.Find(in.VMMPID)
	if err != nil && !errors.Is(err, process.ErrGone) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	g := d.guests[in.SandboxID]
	switch {
	case g == nil:
		return rpc.Errorf(nodeapi.CodeNotFound, "sandbox %.128s has not been admitted", in.SandboxID)
	case g.Launched && g.VMM == vmm:
		return nil
	case g.Launched:
		return rpc.Errorf(nodeapi.CodeExists, "sandbox %s already has the VMM with pid %d", in.SandboxID, g.VMM.PID)
	}
	g.VMM, g.ContextID, g.Launched = vmm, in.ContextID, true
	d.watchVMM(g)
	return d.opts.Store.Guests.Put(g.SandboxID, g.Guest)
}

// Locate implements nodeapi.Locate.
func (d *Daemon) Locate(_ context.Context, sandboxID string) (uint32, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if g := d.guests[sandboxID]; g.running() {
		return g.ContextID, nil
	}
	return 0, rpc.Errorf(nodeapi.CodeNotFound, "sandbox %.128s has no running guest", sandboxID)
}

// Leave implements nodeapi.Leave.
func (d *Daemon) Leave(_ context.Context, in nodeapi.LeaveRequest) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := d.guests[in.SandboxID]
	if g == nil {
		return nil
	}
	g.Left = true
	// The shim can know of the exit before the watcher does, and the next pod may be at the door.
	g.vmmExited = g.vmmExited || g.Launched && g.VMM.Exited()
	if d.settle(g) {
		return nil
	}
	return d.opts.Store.Guests.Put(g.SandboxID, g.Guest)
}

// adopt enters a guest in the books, and watches its processes. mu is held, here and below.
func (d *Daemon) adopt(record state.Guest) *guest {
	g := &guest{Guest: record}
	g.watching, g.unwatch = context.WithCancel(d.life)
	d.guests[g.SandboxID] = g
	d.watchShim(g)
	if g.Launched {
		d.watchVMM(g)
	}
	return g
}

func (d *Daemon) watchShim(g *guest) {
	d.background.Go(func() {
		if g.Shim.Wait(g.watching) != nil {
			return
		}
		// containerd gives its own clean-up a few seconds at most, and then forgets the guest.
		err := d.opts.EndGuest(g.watching, g.CgroupParent, g.SandboxID)
		if g.Warm != "" {
			// Its processes may not have moved yet.
			err = errors.Join(err, d.opts.EndGuest(g.watching, nodeapi.WarmParent, g.Warm))
		}
		if g.watching.Err() == nil {
			logFailure("ending the guest of a shim that has died", err)
		}
		d.noteExit(g, &g.shimExited)
	})
}

func (d *Daemon) watchVMM(g *guest) {
	vmm := g.VMM
	d.background.Go(func() {
		if vmm.Wait(g.watching) == nil {
			d.noteExit(g, &g.vmmExited)
		}
	})
}

// noteExit alone is called without mu.
func (d *Daemon) noteExit(g *guest, exited *bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*exited = true
	d.settle(g)
}

// settle returns a guest's memory if neither its shim nor its VMM can have it any more.
func (d *Daemon) settle(g *guest) (gone bool) {
	defer d.announce()
	if d.guests[g.SandboxID] != g {
		return true
	}
	if g.running() || !g.Left && !g.shimExited {
		return false
	}
	d.starts.End(g.SandboxID)
	d.strike(g)
	slog.Info("memory returned", "sandbox", g.SandboxID, "orderly", g.Left)
	return true
}

// strike takes a guest off the books.
func (d *Daemon) strike(g *guest) {
	g.unwatch()
	logFailure("removing a guest's record", d.opts.Store.Guests.Remove(g.SandboxID))
	delete(d.guests, g.SandboxID)
	d.forgetIfGone(g.SandboxID)
	if g.isWarm() {
		d.forgetWarm(g.Warm)
	} else if g.Warm != "" {
		// containerd's clean-up knows only the pod's cgroup, and its Leave may have cut the watcher short.
		d.background.Go(func() { logFailure("removing a warm cgroup", d.opts.EndGuest(d.life, nodeapi.WarmParent, g.Warm)) })
	}
}
