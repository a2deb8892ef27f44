// Package nodeapi is the node daemon's interface, for the CNI plugin, the shim and fastiovctl.
package nodeapi

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
)

// Socket is where systemd listens on the daemon's behalf. Only root may connect.
const Socket = "/run/fastiov/node.sock"

// The codes of the daemon's errors.
const (
	CodeInvalid   = "invalid"
	CodeExhausted = "exhausted"
	CodeNotFound  = "not-found"
)

// Dial connects to the daemon.
func Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", Socket)
	if err != nil {
		return nil, fmt.Errorf("reaching the node daemon: %w", err)
	}
	return conn, nil
}

// CheckID refuses a sandbox, container or process id that would not be safe as a file's name.
func CheckID(id string) error {
	const first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if id == "" || len(id) > 128 || !strings.Contains(first, id[:1]) || strings.Trim(id, first+"_.-") != "" {
		return fmt.Errorf("id %.140q: use up to 128 letters, digits, '_', '.' and '-', and begin with a letter or digit", id)
	}
	return nil
}
