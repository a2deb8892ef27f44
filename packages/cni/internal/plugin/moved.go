package plugin

import (
	"context"
	"errors"
	"fmt"

	current "github.com/containernetworking/cni/pkg/types/100"

	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/podnet"
)

// takeTicket gives the request of a pod that arrives the interface that its guest has.
func (c *call) takeTicket(request *nodeapi.LeaseRequest) error {
	ticket, err := c.Desk.Find(c.network.Pod)
	if ticket == nil {
		return err
	}
	defer ticket.Close()
	if brought := ticket.Guest.Network; brought != c.network.Name || c.network.NoDevice {
		return fmt.Errorf("the pod that arrives needs a VF on a network named %q", brought)
	}
	request.Interface, request.Settings.MAC = ticket.Guest.Interface, ticket.Guest.Interface.MAC
	request.Arriving, request.Cold, request.AnyMAC, request.Software = true, true, false, nil
	return nil
}

// assign fills in the request's addresses and routes, and returns them as IPAM does.
func (c *call) assign(ctx context.Context, request *nodeapi.LeaseRequest) (*current.Result, error) {
	if !request.Arriving {
		assigned, err := c.assignUnheld(ctx)
		if err != nil {
			return nil, err
		}
		return assigned, describe(&request.Interface, assigned)
	}
	brought := &current.Result{}
	for _, address := range request.Interface.Addresses {
		brought.IPs = append(brought.IPs, &current.IPConfig{Address: *podnet.IPNet(address)})
	}
	return brought, nil
}

// assignUnheld asks again for as long as IPAM offers another address that is held. host-local goes round its range.
func (c *call) assignUnheld(ctx context.Context) (*current.Result, error) {
	for offered := map[moving.Hold]bool{}; ; {
		assigned, err := c.ipam().add(ctx)
		if err != nil {
			return nil, err
		}
		hold, err := c.firstHold(assigned)
		if hold == nil || err != nil {
			return assigned, err
		}
		if offered[*hold] {
			return nil, fmt.Errorf("ipam offers only %s, which pod %s has taken along: if that has ended, run `fastiovctl addresses release %[1]s`", hold.Address, hold.Pod)
		}
		offered[*hold] = true
		if err := c.ipam().del(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *call) firstHold(assigned *current.Result) (*moving.Hold, error) {
	for _, ip := range assigned.IPs {
		if hold, err := c.Holds.Find(c.network.Name, podnet.Addr(ip.Address.IP)); hold != nil || err != nil {
			return hold, err
		}
	}
	return nil, nil
}

// ownHolds lists those of a pod that has arrived here. A damaged one must not keep any pod from being removed.
func (c *call) ownHolds() (own []moving.Hold) {
	holds, _ := c.Holds.All()
	for _, hold := range holds {
		if hold.SandboxID == c.args.ContainerID {
			own = append(own, hold)
		}
	}
	return own
}

func (c *call) endHolds() (err error) {
	for _, hold := range c.ownHolds() {
		err = errors.Join(err, c.Holds.Remove(hold))
	}
	return err
}
