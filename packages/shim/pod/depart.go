package pod

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
	"fastiov/packages/shim/links"
)

// errMoved is why a pod ended that goes on elsewhere.
var errMoved = fmt.Errorf("%w, as it has moved", ErrStopped)

// motion is how far a pod is from running here with its VF. Its caller makes one call of this file and of arrive.go at a time.
type motion struct {
	standby           *links.Standby
	rootImage, layout string
	// failedOver is set from the first step away from the VF until the last step back.
	failedOver bool
	hasArrived atomic.Bool
}

// device is the guest's view of its VF.
func (p *Pod) device() agentapi.Device {
	return p.withStandby(guestDevices(p.grant.Devices, nil, p.found))[0]
}

// Departure describes the guest, without its containers.
func (p *Pod) Departure(ctx context.Context) (moving.Departure, error) {
	if err := p.Immovable(); err != nil {
		return moving.Departure{}, err
	}
	if err := p.WaitNetwork(ctx); err != nil {
		return moving.Departure{}, err
	}
	port, err := nodeapi.FindPort.Call(ctx, nodeapi.Dial, p.ID)
	return moving.Departure{
		Guest: moving.Guest{
			Shape:   nodeapi.Shape{MemoryBytes: p.grant.MemoryBytes, VCPUs: p.grant.VCPUs},
			Network: port.Network, Interface: p.device().Interface, HugePages: p.grant.HugePages, VolumesMade: p.Share.VolumesMade(),
		},
		RootImage: p.rootImage, Layout: p.layout,
	}, err
}

// steps runs each in turn, up to the first that fails. No caller can cut one short, since that would cost the monitor.
func (p *Pod) steps(all ...step) error {
	for _, s := range all {
		ctx, cancel := p.bound(p.life, p.grant.StartTimeout)
		err := s.do(ctx)
		if cancel(); err != nil {
			return fmt.Errorf("%s: %w", s.name, p.rootCause(err))
		}
	}
	return nil
}

type step struct {
	name string
	do   func(context.Context) error
}

// tell is a step of the agent's.
func (p *Pod) tell(method rpc.Method[agentapi.Device, rpc.Empty]) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := call(ctx, p, method, p.device())
		return err
	}
}

func (p *Pod) park(parked bool) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := nodeapi.Park.Call(ctx, nodeapi.Dial, nodeapi.ParkRequest{SandboxID: p.ID, Parked: parked})
		return err
	}
}

func (p *Pod) wireStandby(ctx context.Context) error {
	port, err := nodeapi.FindPort.Call(ctx, nodeapi.Dial, p.ID)
	if err != nil {
		return err
	}
	return p.standby.Wire(port)
}

func (p *Pod) raiseStandby(context.Context) error { return p.standby.Raise() }

// Detach leaves the guest running over virtio-net, with no VF. The pod keeps its lease, so it can always have that again.
func (p *Pod) Detach() error {
	p.failedOver = true
	return p.steps(
		step{"joining virtio-net to the PF", p.wireStandby},
		step{"raising virtio-net's link", p.raiseStandby},
		step{"failing over", p.tell(agentapi.FailOver)},
		step{"parking the VF", p.park(true)},
		step{"stopping the VF's driver", p.tell(agentapi.Unplug)},
		step{"unplugging the VF", p.machine.Unplug},
	)
}

func dialStream(path string) (*os.File, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.File()
}

// Send returns when the guest has stopped, with only the last of its memory unsent.
func (p *Pod) Send(ctx context.Context, in moving.SendRequest) error {
	stream, err := dialStream(in.Socket)
	if err != nil {
		return err
	}
	defer stream.Close()
	p.mayStand.Store(true)
	if err := p.machine.Send(p.life, ctx, stream, in.Downtime); err != nil {
		return err
	}
	if name := p.Group.RemovedFile(p.machine.PID); name != "" {
		return fmt.Errorf("the guest has a file open that has been removed, and virtio-fs can't move that: %q", name)
	}
	return nil
}

// Finish sends the rest of the guest.
func (p *Pod) Finish(ctx context.Context) error { return p.machine.FinishSending(p.life, ctx) }

// Depart ends a pod that runs elsewhere now, or is saved.
func (p *Pod) Depart(ctx context.Context) error {
	p.end(errMoved)
	return p.Stop(ctx)
}

// Stay undoes as much of a departure as has been done, or completes an arrival.
func (p *Pod) Stay() error {
	if !p.failedOver {
		return nil
	}
	// What Run has left to do uses the monitor.
	if err := p.AwaitGuest(p.life); err != nil {
		return err
	}
	err := p.steps(
		step{"ending the migration", p.machine.StopSending},
		step{"resuming the guest", p.machine.Continue},
	)
	if err != nil {
		return err
	}
	p.mayStand.Store(false)
	// The guest runs on meanwhile.
	err = p.steps(
		step{"plugging the VF", p.plug},
		// A driver learns its MAC as it starts, and may refuse another.
		step{"giving the VF the pod's MAC", p.park(false)},
		step{"starting the VF's driver", func(ctx context.Context) error {
			_, err := call(ctx, p, agentapi.LoadDrivers, agentapi.Network{Devices: []agentapi.Device{p.device()}})
			return err
		}},
		step{"failing back", p.tell(agentapi.FailBack)},
		step{"parting virtio-net from the PF", func(context.Context) error { return p.standby.Unwire() }},
	)
	p.failedOver = err != nil
	return err
}

func (p *Pod) plug(ctx context.Context) error {
	if !p.machine.HasVFIO() {
		return p.machine.Plug(ctx, p.grant.Devices[0].Address)
	}
	// That does nothing to a VF which has its map.
	return p.machine.MapForDMA(ctx)
}

func (p *Pod) withStandby(devices []agentapi.Device) []agentapi.Device {
	if p.standby != nil {
		devices[0].Standby = vmm.TapAddress(0)
	}
	return devices
}
