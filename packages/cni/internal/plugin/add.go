package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	current "github.com/containernetworking/cni/pkg/types/100"
	"golang.org/x/sys/unix"

	"fastiov/packages/cni/internal/netconf"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/timeline"
)

// add gives back all that it took if it fails, and nothing that an earlier ADD took.
func (c *call) add(ctx context.Context) (err error) {
	if err := nodeapi.CheckID(c.args.ContainerID); err != nil {
		return fmt.Errorf("CNI_CONTAINERID: %w", err)
	}
	queued := timeline.Now()
	result, err := c.previousResult()
	if err != nil {
		return err
	}
	request := nodeapi.LeaseRequest{
		Attachment: c.attachment(), Pod: c.network.Pod, NoDevice: c.network.NoDevice,
		Selector: c.network.Selector, Settings: c.network.Settings, Software: c.network.Software,
	}
	if request.Netns, err = filepath.Abs(c.args.Netns); err != nil {
		return err
	}
	if request.Cold = c.network.DAN; request.Settings.MAC == "" {
		request.Settings.MAC, request.AnyMAC = podnet.RandomMAC().String(), true
	}
	request.Interface = podnet.Interface{Name: c.args.IfName, MAC: request.Settings.MAC, MTU: c.network.MTU}
	if err := c.takeTicket(&request); err != nil {
		return err
	}

	if err := nodeapi.Queue(ctx, c.Dial, nodeapi.TurnRequest{LeaseRequest: request, Since: queued}); err != nil {
		return err
	}
	began := timeline.Now()
	defer func() {
		// No shim of ours will end the turn of upstream Kata's pod.
		if err != nil || c.network.DAN {
			// If this fails too, the turn lapses.
			_, _ = nodeapi.EndTurn.Call(ctx, c.Dial, nodeapi.EndTurnRequest{SandboxID: request.SandboxID})
		}
	}()
	if c.orphaned() {
		return errors.New("the runtime has gone while the pod was queued")
	}

	// The link comes first, so that a repeated ADD stops before it could undo the first.
	link, err := addDummy(c.args, request.Interface)
	if err != nil {
		return err
	}
	defer link.close()
	asked := false
	defer func() {
		if err == nil {
			return
		}
		if asked {
			_, releaseErr := nodeapi.Release.Call(ctx, c.Dial, request.Attachment)
			err = errors.Join(err, releaseErr, c.removeFromDAN(request.Attachment))
		}
		// If IPAM itself failed, this fails with the same words, and the runtime's DEL tries again.
		_ = c.ipam().del(ctx)
		err = errors.Join(err, link.remove())
	}()

	if request.Renewed = c.network.IPAM == netconf.DHCP && !request.Arriving; request.Renewed {
		if err := c.addDHCPLink(ctx, link.handle, &request); err != nil {
			return err
		}
	}
	assigned, err := c.assign(ctx, &request)
	if err != nil {
		return err
	}
	if err := link.addAddresses(request.Interface.Addresses); err != nil {
		return err
	}
	device, err := nodeapi.Lease.Call(ctx, c.Dial, request)
	// A daemon that refuses has taken nothing. One that did not answer may have.
	_, refused := errors.AsType[*rpc.Error](err)
	asked = !refused
	if err != nil {
		return err
	}
	if device.Interface.MAC != request.Interface.MAC {
		if err := link.setMAC(device.Interface.MAC); err != nil {
			return err
		}
	}
	if device.Tap != "" {
		if err := link.followMTU(request.Interface.MTU, device.Interface.MTU); err != nil {
			return err
		}
	}
	if c.network.DAN {
		if err := c.addToDAN(request.Netns, device); err != nil {
			return err
		}
	}
	c.extend(result, assigned, device)
	if err := c.print(result); err != nil {
		return err
	}
	// Only now, as the daemon removes the timeline of a sandbox that has no lease.
	record := c.Timeline(request.SandboxID)
	record.Add(timeline.Span{Stage: "queue", Start: queued, End: began})
	record.Add(timeline.Span{Stage: "cni", Start: began, End: timeline.Now()})
	return nil
}

// orphaned says whether the runtime has died, so that nobody would read the result or give the VF back.
func (c *call) orphaned() bool {
	pipe, isFile := c.Stdout.(*os.File)
	if !isFile {
		return false
	}
	state := []unix.PollFd{{Fd: int32(pipe.Fd())}}
	_, _ = unix.Poll(state, 0)
	return state[0].Revents&unix.POLLERR != 0
}

func (c *call) print(result *current.Result) error {
	converted, err := result.GetAsVersion(c.network.CNIVersion)
	if err != nil {
		return err
	}
	return converted.PrintTo(c.Stdout)
}
