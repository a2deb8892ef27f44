package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/share"
)

// bootMachine returns once the agent has reported.
func (p *Pod) bootMachine(ctx context.Context, deferDMAMap bool) error {
	config := vmm.Config{Memory: p.memory, VCPUs: p.grant.VCPUs, SkipImageMap: p.grant.FastPath.SkipImageMap, DeferDMAMap: deferDMAMap}
	for _, device := range p.grant.Devices {
		config.Devices = append(config.Devices, device.Address)
	}
	if err := errors.Join(vmm.CheckDevices(config.Devices), p.Group.Create(p.grant.MemoryBytes)); err != nil {
		return err
	}
	var fileServer *vmm.Process
	err := p.stage("virtiofsd", func() (err error) {
		if p.Share, err = share.New(p.bundle); err == nil {
			fileServer, config.FileServer, err = p.Group.ServeFiles(p.Share.View())
		}
		return err
	})
	if err != nil {
		return err
	}

	saved := p.findTemplate()
	if saved != nil {
		defer saved.Close()
		config.State, config.Restored = saved.Devices, true
	}
	endLaunch := p.Timeline.Begin("vmm")
	p.machine, err = vmm.Launch(p.Group, config)
	if _ = config.FileServer.Close(); err != nil {
		return fmt.Errorf("stage vmm: %w", err)
	}
	defer p.machine.Reports.Close()
	if !deferDMAMap {
		defer p.machine.CloseMonitor()
	}
	go p.watch(fileServer)
	if _, err := nodeapi.Launched.Call(ctx, nodeapi.Dial, nodeapi.LaunchedRequest{SandboxID: p.ID, VMMPID: p.machine.PID}); err != nil {
		return fmt.Errorf("stage vmm: %w", cmp.Or(p.Cause(), err))
	}
	if saved != nil {
		// QEMU builds the machine meanwhile.
		if err := p.stage("template", func() error { return p.memory.Load(ctx, saved.Memory, p.grant.NUMANode) }); err != nil {
			return err
		}
	}
	err = p.machine.WaitRunning(ctx)
	if endLaunch(); err != nil {
		return fmt.Errorf("stage vmm: %w", err)
	}
	return p.stage("boot", func() error { return p.awaitAgent(ctx, saved) })
}

// findTemplate returns nil if the guest has to boot.
func (p *Pod) findTemplate() *template.Template {
	if !p.grant.FastPath.GuestTemplates {
		return nil
	}
	saved, err := template.Local().Find(template.Shape{MemoryBytes: p.grant.MemoryBytes, VCPUs: p.grant.VCPUs})
	if err != nil {
		slog.Warn("the guest boots without a template", "sandbox", p.ID, "error", err)
	}
	return saved
}

func (p *Pod) awaitAgent(ctx context.Context, saved *template.Template) (err error) {
	if saved != nil {
		err = p.machine.Restore(ctx)
	}
	if err == nil {
		err = p.machine.Reports.Greet(ctx, agentapi.Welcome{})
	}
	switch cause := p.Cause(); {
	case err == nil:
		return nil
	case cause != nil && saved != nil:
		// The template may be at fault, and must not fail the next pod too.
		return errors.Join(cause, saved.Condemn(cause))
	case cause != nil:
		return cause
	case ctx.Err() != nil:
		return fmt.Errorf("%w; its console ends with %q", context.Cause(ctx), p.machine.Console)
	}
	return err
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
	}
	p.end(p.machine.Failure())
}
