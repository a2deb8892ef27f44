package pod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"fastiov/packages/internal/spelling"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
)

func (p *Pod) isDedicated() bool { return len(p.grant.CPUs) > 0 }

// Immovable says why the pod can neither migrate nor be saved, or returns nil.
func (p *Pod) Immovable() error {
	switch {
	case !p.isDedicated():
		return errors.New("it is no dedicated pod")
	case len(p.grant.Devices) != 1 || len(p.grant.Taps)+len(p.found.Links) > 0 || p.namespace == "":
		return errors.New("a pod that moves has one VF, and no other network")
	case spelling.IsUUID(p.grant.Devices[0].Address):
		return errors.New("it has a mediated device")
	case p.grant.VFIO:
		return errors.New("its container drives its VF itself, and so has no virtio-net to fail over to")
	case p.grant.Devices[0].Interface.NoCarrier:
		return errors.New("its link_state is disable, which virtio-net would not keep")
	}
	return nil
}

// equip adds what a dedicated guest has beyond others. The caller closes the files that it returns, even with an error.
func (p *Pod) equip(config *vmm.Config) (files []*os.File, err error) {
	if config.Dedicated = p.isDedicated(); p.Immovable() != nil {
		if p.Ticket != nil {
			return nil, fmt.Errorf("the pod can't arrive here: %w", p.Immovable())
		}
		return nil, nil
	}
	var tap *os.File
	if p.standby, tap, err = links.NewStandby(p.namespace, p.found.Adjust(p.grant.Devices[0].Interface)); err != nil {
		return nil, err
	}
	config.Taps, files = []vmm.Tap{{File: tap, MAC: p.standby.MAC()}}, []*os.File{tap}
	p.rootImage, p.layout = vmm.RootImage, config.LayoutPath()
	if config.Restored = p.Ticket != nil; p.Ticket == nil || p.Ticket.RootImage == "" {
		return files, nil
	}
	// They stay in the bundle, for the next move.
	p.rootImage, p.layout = filepath.Join(p.bundle, "guest-root"), filepath.Join(p.bundle, "guest-layout")
	if err := errors.Join(os.Rename(p.Ticket.RootImage, p.rootImage), os.Rename(p.Ticket.Layout, p.layout)); err != nil {
		return files, err
	}
	root, rootErr := os.Open(p.rootImage)
	layout, layoutErr := os.Open(p.layout)
	config.OwnRoot, config.OwnLayout = root, layout
	return append(files, root, layout), errors.Join(rootErr, layoutErr)
}

// takeCores lets a guest that boots run, on its own cores.
func (p *Pod) takeCores(ctx context.Context) error {
	if err := p.machine.Dedicate(ctx, p.grant.CPUs); err != nil || p.Ticket != nil {
		return err
	}
	return p.machine.Continue(ctx)
}

func (p *Pod) fileServerOptions() []string {
	switch {
	case !p.isDedicated():
		return nil
	case p.Ticket != nil && p.Ticket.Saved:
		return []string{vmm.ConfirmPaths, vmm.TolerateLoss}
	}
	return []string{vmm.ConfirmPaths}
}
