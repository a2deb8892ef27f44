// Package templates boots guests that never get a pod, and saves them as templates.
package templates

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/vmm"
)

// Make makes each template that has been asked for. It needs a cgroup and a working directory of its own.
func Make(ctx context.Context, store template.Store, timeout time.Duration) error {
	return store.Serve(func(shape template.Shape, files *template.Template) error {
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the guest did not answer within %s", timeout))
		defer cancel()
		err := save(ctx, shape, files, deviceAliases(shape))
		if err == nil {
			err = tryOut(ctx, shape, files)
		}
		if err != nil {
			slog.Error("no template was made, so guests of this size boot", "shape", shape, "error", err)
			return err
		}
		slog.Info("made a template", "shape", shape)
		return nil
	})
}

// save boots in ordinary memory, and so takes no huge page from pods.
func save(ctx context.Context, shape template.Shape, files *template.Template, aliases []string) error {
	memory, err := vmm.NewPlainMemory(shape.MemoryBytes)
	if err != nil {
		return err
	}
	defer memory.Close()
	config := vmm.Config{Memory: memory, State: files.Devices}
	return withGuest(ctx, shape, config, func(ctx context.Context, machine *vmm.Machine) error {
		if err := machine.Reports.Greet(ctx, agentapi.Welcome{Template: true, DeviceAliases: aliases, VFIO: shape.VFIO}); err != nil {
			return err
		}
		if err := machine.Reports.WhileParked(ctx, func() error { return machine.Save(ctx) }); err != nil {
			return err
		}
		return memory.Save(files.Memory)
	})
}

// tryOut restores a copy, so that no pod is the first to find that this machine can't.
func tryOut(ctx context.Context, shape template.Shape, files *template.Template) error {
	memory, err := vmm.NewPlainMemory(shape.MemoryBytes)
	if err != nil {
		return err
	}
	defer memory.Close()
	if err := memory.Load(ctx, files.Memory, vmm.AnyNode); err != nil {
		return err
	}
	config := vmm.Config{Memory: memory, State: files.Devices, Restored: true}
	err = withGuest(ctx, shape, config, func(ctx context.Context, machine *vmm.Machine) error {
		if err := machine.Restore(ctx); err != nil {
			return err
		}
		return machine.Reports.Greet(ctx, agentapi.Welcome{})
	})
	if err != nil {
		return fmt.Errorf("restoring a copy: %w", err)
	}
	return nil
}

// withGuest runs a guest for as long as use does. The context that use gets ends if QEMU does.
func withGuest(ctx context.Context, shape template.Shape, config vmm.Config, use func(context.Context, *vmm.Machine) error) (err error) {
	if config.VCPUs, config.MaxVCPUs = shape.VCPUs, shape.MaxVCPUs; shape.SpareBytes > 0 {
		if config.Spare, err = vmm.NewPlainMemory(shape.SpareBytes); err != nil {
			return err
		}
		defer config.Spare.Close()
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	group := &vmm.Group{NUMANode: vmm.AnyNode}
	if group.Path, err = vmm.GroupPath(strings.TrimSpace(strings.TrimPrefix(string(own), "0::")), "template"); err != nil {
		return err
	}
	nothing, err := filepath.Abs("empty")
	if err := errors.Join(err, os.MkdirAll(nothing, 0o700), os.MkdirAll(group.Path, 0o755)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.Destroy(context.WithoutCancel(ctx))) }()
	var fileServer *vmm.Process
	if fileServer, config.FileServer, err = group.ServeFiles(nothing); err != nil {
		return err
	}
	defer config.FileServer.Close()
	machine, err := vmm.Launch(group, config)
	if err != nil {
		return err
	}
	defer machine.Reports.Close()
	defer machine.CloseMonitor()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-machine.Exited
		cancel(machine.Failure())
	}()
	if err = machine.WaitRunning(ctx); err == nil {
		err = use(ctx, machine)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !machine.EndedByItself() {
		err = fmt.Errorf("%w; the console ends with %q", err, machine.Console)
	}
	if err != nil && fileServer.EndedByItself() && !fileServer.Succeeded() {
		err = errors.Join(err, fileServer.Failure())
	}
	return err
}

// deviceAliases names each kind of device that the guest's kernel may have to drive.
func deviceAliases(shape template.Shape) []string {
	const virtioNet = "virtio:d00000001v00001AF4"
	aliases := []string{virtioNet}
	if shape.VFIO {
		return aliases
	}
	files, _ := filepath.Glob("/sys/bus/pci/drivers/vfio-pci/*/modalias")
	for _, file := range files {
		text, err := os.ReadFile(file)
		if alias := strings.TrimSpace(string(text)); err == nil && !slices.Contains(aliases, alias) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}
