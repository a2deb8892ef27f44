// Package taps makes the devices of software networks, keeps some ready, and destroys each after its one pod.
package taps

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/spelling"
)

// Tap is one device. A lease keeps a copy, so that it can end after its network has.
type Tap struct {
	Network string `json:"network"`
	Kind    string `json:"kind"`
	// Lower is the link below it, and VLAN that link's.
	Lower string `json:"lower"`
	VLAN  int    `json:"vlan,omitempty"`
	VNI   int    `json:"vni,omitempty"`
	// Slot numbers its links and its tracked connections. It is reused only when those are gone.
	Slot  int                   `json:"slot"`
	Index int                   `json:"index"`
	MAC   string                `json:"mac"`
	MTU   int                   `json:"mtu"`
	Group nodeapi.SecurityGroup `json:"group,omitzero"`
	// MaxConnections bounds those that the group tracks.
	MaxConnections int `json:"max_connections,omitempty"`
}

// Name is that of the tap's link.
func (t Tap) Name() string { return tapName(t.Slot) }

// File is what a VMM opens.
func (t Tap) File() string { return "/dev/tap" + strconv.Itoa(t.Index) }

// HasLostTenant is true of a tap that must go, though its pod runs: its VNI may be another tenant's now.
func (t Tap) HasLostTenant(networks []config.SoftwareNetwork) bool {
	return t.Kind == config.Tenant && !slices.ContainsFunc(networks, func(n config.SoftwareNetwork) bool { return n.Name == t.Network && n.VNI == t.VNI })
}

// Links is the kernel's side of the devices.
type Links interface {
	// Slots lists those that have links.
	Slots() ([]int, error)
	// Make creates a tap that can send nothing, and fills in its index.
	Make(config.SoftwareNetwork, *Tap) error
	Exists(Tap) bool
	// Check fails if a link would carry no traffic.
	Check(lower string) error
	// Assign ties a tap to a pod's addresses, and to its MAC if it has one. It fills in the MAC and the MTU.
	Assign(*Tap, []netip.Prefix) error
	// Destroy succeeds if the slot has no links.
	Destroy(slot int) error
}

// Switch carries the tenant networks.
type Switch interface {
	// Port names the link for a tenant's taps.
	Port(vni int) string
	// Await returns once the ports are there, and Check says whether they are now.
	Await(context.Context) error
	Check() error
	Attach(context.Context, Tap) error
	// Detach takes a tap that is not attached, too.
	Detach(context.Context, Tap)
}

// Pool is all the node's taps.
type Pool struct {
	networks []config.SoftwareNetwork
	links    Links
	tenants  Switch
	// wake tells Run that there may be work.
	wake chan struct{}

	// mu guards all below, and is never held over a call to links or tenants.
	mu    sync.Mutex
	slots map[int]bool
	spare map[string][]Tap
	// strays are slots whose links belong to nobody.
	strays []int
	// problems has each network's last failure to make a device.
	problems map[string]string
}

// NewPool takes over from an earlier daemon. Any device that is not leased may be half made or half used, and so is replaced.
func NewPool(networks []config.SoftwareNetwork, links Links, tenants Switch, leased []Tap) (*Pool, error) {
	p := &Pool{
		networks: networks, links: links, tenants: tenants, wake: make(chan struct{}, 1),
		slots: map[int]bool{}, spare: map[string][]Tap{}, problems: map[string]string{},
	}
	for _, tap := range leased {
		p.slots[tap.Slot] = true
	}
	found, err := links.Slots()
	for _, slot := range found {
		if !p.slots[slot] {
			p.slots[slot], p.strays = true, append(p.strays, slot)
		}
	}
	return p, err
}

// Find returns a network of node.toml.
func (p *Pool) Find(name string) (config.SoftwareNetwork, error) {
	var names []string
	for _, network := range p.networks {
		if network.Name == name {
			return network, nil
		}
		names = append(names, network.Name)
	}
	hint := "add a [[software_network]] to " + config.Path
	if names != nil {
		hint = spelling.Suggest(name, names)
	}
	return config.SoftwareNetwork{}, rpc.Errorf(nodeapi.CodeInvalid, "this node has no software network %.64q; %s", name, hint)
}

// Take gives a pod a spare device, or else a new one. After a failure nothing is left of it.
func (p *Pool) Take(ctx context.Context, in nodeapi.LeaseRequest) (Tap, error) {
	network, err := p.Find(in.Software.Network)
	if err != nil {
		return Tap{}, err
	}
	if err := fits(network, in); err != nil {
		return Tap{}, rpc.Errorf(nodeapi.CodeInvalid, "software network %s: %v", network.Name, err)
	}
	defer p.rouse()
	tap, err := p.obtain(ctx, network)
	if err == nil {
		if err = p.assign(ctx, &tap, in); err != nil {
			p.Destroy(context.WithoutCancel(ctx), tap)
		}
	}
	if err != nil {
		return Tap{}, fmt.Errorf("software network %s: %w", network.Name, err)
	}
	return tap, nil
}

func fits(network config.SoftwareNetwork, in nodeapi.LeaseRequest) error {
	addresses := in.Interface.Addresses
	switch {
	case len(addresses) == 0 || len(addresses) > maxAddresses:
		return fmt.Errorf("ipam: %d addresses are refused; accepted: 1 to %d, which are all that the pod may send from", len(addresses), maxAddresses)
	case network.Kind != config.Tenant && in.Software.Group.Filters():
		return fmt.Errorf(`security_group: it needs the kind "tenant", and this one is %q`, network.Kind)
	case network.Kind != config.IPVTap:
	case !in.AnyMAC:
		return errors.New(`mac: each pod of the kind "ipvtap" has its link's; use "macvtap" for another`)
	case slices.ContainsFunc(addresses, func(address netip.Prefix) bool { return !address.Addr().Is4() }):
		return errors.New(`ipam: the kind "ipvtap" carries only IPv4; use "macvtap" for IPv6`)
	}
	return in.Software.Group.Check()
}

func (p *Pool) obtain(ctx context.Context, network config.SoftwareNetwork) (Tap, error) {
	if network.Kind == config.Tenant {
		if err := p.tenants.Await(ctx); err != nil {
			return Tap{}, err
		}
	}
	for {
		p.mu.Lock()
		spare := p.spare[network.Name]
		if len(spare) == 0 {
			p.mu.Unlock()
			return p.make(network)
		}
		p.spare[network.Name] = spare[1:]
		p.mu.Unlock()
		// A tap goes with the link below it.
		if p.links.Exists(spare[0]) {
			return spare[0], nil
		}
		p.abandon(spare[0].Slot)
	}
}

func (p *Pool) assign(ctx context.Context, tap *Tap, in nodeapi.LeaseRequest) error {
	if err := p.links.Check(tap.Lower); err != nil {
		return rpc.Errorf(nodeapi.CodeExhausted, "%v", err)
	}
	if vlan := in.Settings.VLAN; vlan != 0 && vlan != tap.VLAN {
		return rpc.Errorf(nodeapi.CodeInvalid, "vlan: the pod would leave VLAN %d, since %s is no link of that VLAN", vlan, tap.Lower)
	}
	if tap.Group = in.Software.Group; !in.AnyMAC {
		tap.MAC = in.Settings.MAC
	}
	if err := p.links.Assign(tap, in.Interface.Addresses); err != nil {
		return err
	}
	if in.Interface.MTU > tap.MTU {
		return rpc.Errorf(nodeapi.CodeInvalid, "mtu: %d is refused; accepted: up to the network's, which is %d", in.Interface.MTU, tap.MTU)
	}
	if tap.Kind == config.Tenant {
		return p.tenants.Attach(ctx, *tap)
	}
	return nil
}

func (p *Pool) lower(network config.SoftwareNetwork) string {
	if network.Kind == config.Tenant {
		return p.tenants.Port(network.VNI)
	}
	return network.Link
}

func (p *Pool) make(network config.SoftwareNetwork) (Tap, error) {
	tap := Tap{Network: network.Name, Kind: network.Kind, Lower: p.lower(network), VNI: network.VNI, MaxConnections: network.MaxConnections}
	p.mu.Lock()
	for p.slots[tap.Slot] {
		tap.Slot++
	}
	if tap.Slot >= config.MaxTaps {
		p.mu.Unlock()
		return Tap{}, rpc.Errorf(nodeapi.CodeExhausted, "the node has %d taps, which is its limit", config.MaxTaps)
	}
	p.slots[tap.Slot] = true
	p.mu.Unlock()

	err := p.links.Make(network, &tap)
	if err != nil && p.free(tap.Slot) != nil {
		p.abandon(tap.Slot)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.problems[network.Name] = ""; err != nil {
		p.problems[network.Name] = err.Error()
	}
	return tap, err
}

// Destroy removes a tap, and all that names its pod. What won't go now is left to Run.
func (p *Pool) Destroy(ctx context.Context, tap Tap) {
	if tap.Kind == config.Tenant {
		p.tenants.Detach(ctx, tap)
	}
	if p.free(tap.Slot) != nil {
		p.abandon(tap.Slot)
	}
}

func (p *Pool) free(slot int) error {
	if err := p.links.Destroy(slot); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.slots, slot)
	return nil
}

// abandon leaves a slot for Run to clear.
func (p *Pool) abandon(slot int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.strays = append(p.strays, slot)
	p.rouse()
}

// Verify fails if a leased tap would carry no traffic.
func (p *Pool) Verify(tap Tap) error {
	if !p.links.Exists(tap) {
		return fmt.Errorf("its device %s has gone", tap.Name())
	}
	if tap.Kind == config.Tenant {
		return p.tenants.Check()
	}
	return p.links.Check(tap.Lower)
}

// List describes the networks, without their leases.
func (p *Pool) List() []nodeapi.SoftwareNetwork {
	list := []nodeapi.SoftwareNetwork{}
	for _, network := range p.networks {
		p.mu.Lock()
		entry := nodeapi.SoftwareNetwork{
			Name: network.Name, Kind: network.Kind, Spare: len(p.spare[network.Name]), Leased: []nodeapi.LeasedTap{}, Problem: p.problems[network.Name],
		}
		p.mu.Unlock()
		err := p.links.Check(p.lower(network))
		if network.Kind == config.Tenant {
			err = p.tenants.Check()
		}
		if err != nil {
			entry.Problem = err.Error()
		}
		list = append(list, entry)
	}
	return list
}
