package network

import (
	"context"
	"errors"
	"fmt"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"
)

// linkChanges wakes a waiter whenever any link changes.
type linkChanges struct{ *socket.Conn }

func watchLinks() (linkChanges, error) {
	conn, err := socket.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE, "netlink", nil)
	if err != nil {
		return linkChanges{}, err
	}
	if err := conn.Bind(&unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK}); err != nil {
		_ = conn.Close()
		return linkChanges{}, fmt.Errorf("watching the links: %w", err)
	}
	return linkChanges{conn}, nil
}

// until asks holds now, and again after each change. What changed is of no interest.
func (c linkChanges) until(ctx context.Context, holds func() (bool, error)) error {
	for {
		if done, err := holds(); done || err != nil {
			return err
		}
		if _, err := c.ReadContext(ctx, make([]byte, 1)); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
}
