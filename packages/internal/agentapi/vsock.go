package agentapi

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"
)

// Port is where the agent listens.
const Port = 1024

// Dial connects to a vsock port, and waits as long as ctx allows.
func Dial(ctx context.Context, contextID, port uint32) (io.ReadWriteCloser, error) {
	conn, err := socket.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0, "vsock", nil)
	if err != nil {
		return nil, err
	}
	// The kernel would give up after two seconds, which a guest on a busy node can exceed.
	patience := unix.NsecToTimeval(int64(time.Hour))
	err = conn.WriteFunc(ctx, "setsockopt", func(fd int) error {
		return unix.SetsockoptTimeval(fd, unix.AF_VSOCK, unix.SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience)
	})
	if err == nil {
		_, err = conn.Connect(ctx, &unix.SockaddrVM{CID: contextID, Port: port})
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connecting over vsock: %w", err)
	}
	return conn, nil
}

// Listener is a vsock port.
type Listener struct {
	*socket.Conn
	Port uint32
}

// Listen opens a port.
func Listen(port uint32) (*Listener, error) {
	conn, err := socket.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0, "vsock", nil)
	if err != nil {
		return nil, err
	}
	if err = conn.Bind(&unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: port}); err == nil {
		err = conn.Listen(128)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("listening on vsock: %w", err)
	}
	return &Listener{conn, port}, nil
}

// AcceptFrom returns the next connection from one machine. Every guest can reach every port of
// the host, so those of any other machine are dropped.
func (l *Listener) AcceptFrom(ctx context.Context, contextID uint32) (io.ReadWriteCloser, error) {
	for {
		conn, peer, err := l.Accept(ctx, 0)
		if err != nil {
			return nil, err
		}
		if address, ok := peer.(*unix.SockaddrVM); ok && address.CID == contextID {
			return conn, nil
		}
		_ = conn.Close()
	}
}
