package pod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/forward"
	"fastiov/packages/shim/links"
)

// guestDevices lists the VFs, the taps and the twins of other plugins' links by name, and so eth0 first.
func guestDevices(vfs, taps []nodeapi.Device, found links.Found) []agentapi.Device {
	devices := guestTaps(taps, found)
	for i, vf := range vfs {
		devices = append(devices, agentapi.Device{Address: vmm.GuestAddress(i), Interface: found.Adjust(vf.Interface)})
	}
	for i, link := range found.Links {
		devices = append(devices, agentapi.Device{Address: vmm.TapAddress(i), Driver: "virtio_net", Interface: link.Interface})
	}
	slices.SortStableFunc(devices, func(a, b agentapi.Device) int { return cmp.Compare(a.Interface.Name, b.Interface.Name) })
	return devices
}

// mirrorLinks returns the taps that it made, even with an error.
func (p *Pod) mirrorLinks() (taps []vmm.Tap, _ error) {
	if len(p.found.Links) == 0 {
		return nil, nil
	}
	err := p.stage("links", func() error {
		if len(p.found.Links) > vmm.MaxTaps {
			return fmt.Errorf("a pod can have %d links besides its VFs, and this one has %d", vmm.MaxTaps, len(p.found.Links))
		}
		for _, link := range p.found.Links {
			mac, err := net.ParseMAC(link.MAC)
			if err != nil {
				return err
			}
			file, err := link.Mirror(p.namespace)
			if err != nil {
				return err
			}
			taps = append(taps, vmm.Tap{File: file, MAC: mac})
		}
		return nil
	})
	return taps, err
}

// GuestAddresses maps the name of each device on the host to its PCI address in the guest.
func (p *Pod) GuestAddresses() map[string]string {
	addresses := map[string]string{}
	for i, vf := range p.grant.Devices {
		addresses[vf.Address] = vmm.GuestAddress(i)
	}
	return addresses
}

// HugePages returns how many bytes of those the containers have together.
func (p *Pod) HugePages() int64 { return p.grant.HugePages }

// VFIONodes returns the devices by which containers drive the VFs themselves, if they are to.
func (p *Pod) VFIONodes(ctx context.Context) ([]agentapi.DeviceNode, error) {
	if !p.grant.VFIO {
		return nil, nil
	}
	if err := p.WaitNetwork(ctx); err != nil {
		return nil, err
	}
	return p.vfioNodes, nil
}

// startNetwork makes the deferred DMA map, if filled is set, and then brings the devices up.
//
// The map waits for the agent as well as for the fill. The firmware rearranges low memory several
// times, and QEMU would unpin and pin all of RAM for each.
func (p *Pod) startNetwork(network agentapi.Network, filled <-chan struct{}) error {
	if len(network.Devices)+len(network.Modules)+len(network.HandedOver) == 0 && filled == nil {
		return nil
	}
	ctx, cancel := p.bound(p.life, p.grant.StartTimeout)
	defer cancel()
	if filled != nil {
		if err := awaitFill(ctx, filled); err != nil {
			return err
		}
		err := p.stage("dma-map", func() error { return p.machine.MapForDMA(ctx) })
		if p.machine.CloseMonitor(); err != nil {
			return err
		}
	}
	if p.warm == nil || len(network.Unbound) > 0 {
		if err := p.stage("vf-driver", func() error { return p.loadDrivers(ctx, network) }); err != nil {
			return err
		}
	}
	return p.stage("network", func() error {
		_, err := call(ctx, p, agentapi.ConfigureNetwork, network)
		if errors.Is(err, errSilence) {
			return fmt.Errorf("%w, as happens if a VF gets no carrier: check its PF's link; the console ends with %q", err, p.machine.Console)
		}
		return err
	})
}

func awaitFill(ctx context.Context, filled <-chan struct{}) error {
	select {
	case <-filled:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("stage fill: %w", context.Cause(ctx))
	}
}

func (p *Pod) loadDrivers(ctx context.Context, network agentapi.Network) (err error) {
	if p.vfioNodes, err = call(ctx, p, agentapi.LoadDrivers, network); err == nil {
		return nil
	}
	return p.driverFailure(err)
}

func (p *Pod) driverFailure(err error) error {
	fromAgent := isComplaint(err)
	if err = fmt.Errorf("%w; the console ends with %q", err, p.machine.Console); fromAgent {
		// A copy finds its devices late, and sets them up without the firmware.
		return p.blameTemplate(err)
	}
	return err
}

// forwardPorts relays containerd's port-forward into the guest, until the pod ends.
func (p *Pod) forwardPorts() {
	if p.namespace == "" {
		return
	}
	listener, err := forward.Listen(p.namespace)
	if err == nil {
		stop := context.AfterFunc(p.life, func() { _ = listener.Close() })
		for err == nil {
			var conn net.Conn
			if conn, err = listener.Accept(); err == nil {
				go p.relay(conn)
			}
		}
		if stop() {
			_ = listener.Close()
		}
	}
	if p.Cause() == nil {
		slog.Warn("no port of the pod can be forwarded", "sandbox", p.ID, "error", err)
	}
}

func (p *Pod) relay(conn net.Conn) {
	defer conn.Close()
	port := conn.LocalAddr().(*net.TCPAddr).Port
	guest, err := open(p.life, p, agentapi.Forward, port)
	if err != nil {
		slog.Warn("a port was not forwarded", "sandbox", p.ID, "port", port, "error", err)
		// A reset, since an orderly close would look like an empty answer.
		_ = conn.(*net.TCPConn).SetLinger(0)
		return
	}
	defer guest.Close()
	rpc.Join(conn, guest)
}
