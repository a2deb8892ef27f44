package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"

	"github.com/vishvananda/netlink"

	"fastiov/packages/internal/agentapi"
)

// A pod that can move has a bond for its interface, of its VF and a virtio-net device. The host says which one sends.
// So the bond watches no link, and needs no timer. It takes in what comes by either.
const directName, standbyName = "direct", "standby"

func loadBonding() error {
	if exists("/sys/module/bonding") {
		return nil
	}
	return errors.Join(loadNamed("virtio_net"), loadNamed("bonding max_bonds=0"))
}

// makeBond returns the bond, which is down and has no name yet, of a device's link and its standby.
func (k kernel) makeBond(vf netlink.Link, device agentapi.Device) (netlink.Link, error) {
	standby, err := k.linkOf(device.Standby)
	if standby == nil {
		return nil, errors.Join(err, errors.New("the standby device has no interface"))
	}
	bond := netlink.NewLinkBond(netlink.NewLinkAttrs())
	bond.Name, bond.Mode, bond.AllSlavesActive = "bond", netlink.BOND_MODE_ACTIVE_BACKUP, 1
	if bond.HardwareAddr, err = net.ParseMAC(device.Interface.MAC); err != nil {
		return nil, err
	}
	if err := k.LinkAdd(bond); err != nil {
		return nil, err
	}
	// The first is the one that sends.
	return bond, errors.Join(k.enslave(vf, directName, bond), k.enslave(standby, standbyName, bond))
}

func (k kernel) enslave(link netlink.Link, name string, bond netlink.Link) error {
	if err := k.LinkSetName(link, name); err != nil {
		return err
	}
	return k.LinkSetMaster(link, bond)
}

// findBond goes by the standby, as a privileged container may have renamed either.
func (k kernel) findBond(device agentapi.Device) (bond, standby netlink.Link, err error) {
	if standby, err = k.linkOf(device.Standby); standby == nil {
		return nil, nil, errors.Join(err, errors.New("the standby device has gone"))
	}
	if bond, err = k.LinkByIndex(standby.Attrs().MasterIndex); err != nil {
		return nil, nil, fmt.Errorf("finding the bond: %w", err)
	}
	return bond, standby, nil
}

func sendBy(bond, link netlink.Link, device agentapi.Device) error {
	if err := os.WriteFile(path.Join("/sys/class/net", bond.Attrs().Name, "bonding/active_slave"), []byte(link.Attrs().Name), 0); err != nil {
		return err
	}
	return announce(bond.Attrs().Index, device.Interface)
}

// FailOver has the standby send, and tells the neighbours.
func FailOver(device agentapi.Device) error {
	bond, standby, err := kernel{&netlink.Handle{}}.findBond(device)
	if err != nil {
		return err
	}
	return sendBy(bond, standby, device)
}

// Unplug removes the VF from the guest's bus, if it is there.
func Unplug(device agentapi.Device) error {
	folder := path.Join(pciDevices, device.Address)
	if !exists(folder) {
		return nil
	}
	return os.WriteFile(path.Join(folder, "remove"), []byte("1"), 0)
}

// FailBack has a VF send whose driver has started, once it has a carrier.
func FailBack(ctx context.Context, device agentapi.Device) error {
	changes, err := watchLinks()
	if err != nil {
		return err
	}
	defer changes.Close()
	k := kernel{&netlink.Handle{}}
	bond, _, err := k.findBond(device)
	if err != nil {
		return err
	}
	vf, err := k.awaitLink(ctx, changes, device)
	if err == nil && vf.Attrs().MasterIndex == 0 {
		err = k.enslave(vf, directName, bond)
	}
	if err == nil {
		err = k.awaitCarrier(ctx, changes, vf)
	}
	if err == nil {
		// For its new name.
		vf, err = k.LinkByIndex(vf.Attrs().Index)
	}
	if err != nil {
		return err
	}
	return sendBy(bond, vf, device)
}
