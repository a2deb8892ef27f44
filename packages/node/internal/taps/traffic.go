package taps

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/tc"
)

// setGuard replaces the filter of all that a link sends. What a guest sends is its tap's egress.
func setGuard(index int, filter program) error {
	if err := tc.SetFilter(index, netlink.HANDLE_MIN_EGRESS, unix.ETH_P_ALL, filter); err != nil {
		return fmt.Errorf("setting the filter against spoofing: %w", err)
	}
	return nil
}

// shapeInput bounds what a link receives. Linux queues only output, so that takes a detour through an ifb link.
func shapeInput(index int, detourName string, megabits int) error {
	detour := &netlink.Ifb{LinkAttrs: netlink.NewLinkAttrs()}
	detour.Name = detourName
	if err := netlink.LinkAdd(detour); err != nil {
		return fmt.Errorf("making %s: %w", detourName, err)
	}
	if err := errors.Join(tc.Shape(detour.Index, megabits), Raise(detour)); err != nil {
		return err
	}
	return tc.Redirect(index, detour.Index)
}
