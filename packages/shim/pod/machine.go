package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/share"
)

// bootMachine returns once the agent has reported.
func (p *Pod) bootMachine(ctx context.Context) error {
	config := vmm.Config{
		Memory: p.memory, VCPUs: p.grant.VCPUs, SkipImageMap: p.grant.FastPath.SkipImageMap, DMAMap: p.dmaMap(),
		NetworkNamespace: p.namespace, CoreScheduling: p.grant.CoreScheduling, KernelParams: p.grant.KernelParams,
	}
	if p.warm != nil {
		config.Spare, config.MaxVCPUs = p.warm.spare, p.warm.maxVCPUs
	}
	if p.grant.Debug {
		config.ConsoleLog = &consoleLog{log: slog.With("sandbox", p.ID)}
	}
	for _, device := range p.grant.Devices {
		if err := p.found.CheckMAC(device.Interface); err != nil {
			return fmt.Errorf("stage sandbox: %w", err)
		}
		config.Devices = append(config.Devices, device.Address)
	}
	if err := errors.Join(vmm.CheckDevices(config.Devices), p.Group.Create(p.grant.MemoryBytes)); err != nil {
		return fmt.Errorf("stage sandbox: %w", err)
	}
	var fileServer *vmm.Process
	err := p.stage("virtiofsd", func() (err error) {
		if p.Share, err = share.New(p.bundle); err == nil {
			fileServer, config.FileServer, err = p.Group.ServeFiles(p.Share.View(), p.fileServerOptions()...)
		}
		return err
	})
	if err != nil {
		return err
	}

	if config.Taps, err = p.mirrorLinks(); err == nil {
		config.Taps, err = p.openTaps(config.Taps)
	}
	for _, tap := range config.Taps {
		defer tap.File.Close()
	}
	if err != nil {
		return errors.Join(err, config.FileServer.Close())
	}
	if p.warm != nil {
		config.Taps = p.warm.taps()
	}
	own, err := p.equip(&config)
	for _, file := range own {
		defer file.Close()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("stage sandbox: %w", err), config.FileServer.Close())
	}
	if p.template = p.findTemplate(config); p.template != nil {
		defer p.template.Close()
		config.State, config.Restored = p.template.Devices, true
	}
	endLaunch := p.Timeline.Begin("vmm")
	p.machine, err = vmm.Launch(p.Group, config)
	if _ = config.FileServer.Close(); err != nil {
		return fmt.Errorf("stage vmm: %w", err)
	}
	defer p.machine.Reports.Close()
	if config.DMAMap != vmm.MapLater && p.warm == nil {
		defer p.machine.CloseMonitor()
	}
	go p.watch(fileServer)
	launched := nodeapi.LaunchedRequest{SandboxID: p.ID, VMMPID: p.machine.PID, ContextID: p.machine.ContextID}
	if _, err := nodeapi.Launched.Call(ctx, nodeapi.Dial, launched); err != nil {
		return fmt.Errorf("stage vmm: %w", cmp.Or(p.Cause(), err))
	}
	if p.template != nil {
		// QEMU builds the machine meanwhile.
		if err := p.stage("template", func() error { return p.memory.Load(ctx, p.template.Memory, p.grant.NUMANode) }); err != nil {
			return err
		}
	}
	if err = p.machine.WaitRunning(ctx); err == nil && p.isDedicated() {
		err = p.takeCores(ctx)
	} else if err == nil {
		err = p.findVCPUs(ctx)
	}
	if endLaunch(); err != nil {
		return fmt.Errorf("stage vmm: %w", p.rootCause(err))
	}
	if p.Ticket != nil {
		return nil
	}
	return p.stage("boot", func() error { return p.awaitAgent(ctx) })
}

// findTemplate returns nil if the guest has to boot.
func (p *Pod) findTemplate(config vmm.Config) *template.Template {
	if !p.grant.FastPath.GuestTemplates || p.grant.MustBoot() || p.isDedicated() {
		return nil
	}
	saved, err := template.Local().Find(template.Shape{
		MemoryBytes: p.grant.MemoryBytes, VCPUs: config.VCPUs, SpareBytes: config.Spare.Size(), MaxVCPUs: config.MaxVCPUs, VFIO: p.grant.VFIO,
	})
	if err != nil {
		slog.Warn("the guest boots without a template", "sandbox", p.ID, "error", err)
	}
	return saved
}

func (p *Pod) awaitAgent(ctx context.Context) (err error) {
	if p.template != nil {
		err = p.machine.Restore(ctx)
	}
	if err == nil {
		err = p.machine.Reports.Greet(ctx, agentapi.Welcome{})
	}
	if err == nil && p.isDedicated() {
		err = p.machine.ClearCores()
	}
	if err == nil {
		return nil
	}
	if err = p.rootCause(err); p.Cause() == nil && ctx.Err() != nil {
		err = fmt.Errorf("%w; its console ends with %q", context.Cause(ctx), p.machine.Console)
	}
	if errors.Is(err, errSilence) || errors.As(err, new(machineFailure)) && p.machine.EndedByItself() {
		return p.blameTemplate(err)
	}
	return err
}

// blameTemplate is for a failure that a guest that boots might not have, so that the next pod's does.
func (p *Pod) blameTemplate(failure error) error {
	if p.template == nil {
		return failure
	}
	return errors.Join(failure, p.template.Condemn(failure))
}

// watch ends the pod when either of its processes ends.
func (p *Pod) watch(fileServer *vmm.Process) {
	select {
	case <-fileServer.Exited:
		// It quits cleanly when QEMU hangs up, and then QEMU's end is the news.
		if !fileServer.Succeeded() {
			p.end(fileServer.Failure())
			return
		}
		<-p.machine.Exited
	case <-p.machine.Exited:
		// QEMU quits if it loses its file server, and its end may be seen first.
		if p.machine.EndedByItself() && wasKilled(fileServer) {
			p.end(fileServer.Failure())
			return
		}
	}
	p.end(machineFailure{p.machine.Failure()})
}

// machineFailure is an end of QEMU that no other process caused.
type machineFailure struct{ error }

// wasKilled waits a moment for a process that should be ending.
func wasKilled(process *vmm.Process) bool {
	select {
	case <-process.Exited:
		return !process.EndedByItself()
	case <-time.After(moment):
		return false
	}
}

// rootCause replaces the failure of a command to a QEMU that has ended by what watch finds.
func (p *Pod) rootCause(err error) error {
	select {
	case <-p.machine.Exited:
		<-p.life.Done()
	default:
	}
	return cmp.Or(p.Cause(), err)
}
