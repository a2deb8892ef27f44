package rpc

import (
	"context"
	"io"
	"sync"
)

// Pool spares a call its connection, by keeping one from an earlier call. The server must use ServeCalls.
// It suits a server that never restarts: a call on a connection that has since broken fails.
type Pool struct {
	dial Dialer

	lock   sync.Mutex
	idle   []io.ReadWriteCloser
	closed bool
}

// mostIdle covers the calls that a pod's start makes side by side.
const mostIdle = 3

// NewPool returns a pool that is empty.
func NewPool(dial Dialer) *Pool { return &Pool{dial: dial} }

type pooled struct {
	io.ReadWriteCloser
	pool *Pool
}

// Dial is a Dialer.
func (p *Pool) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if conn := p.take(); conn != nil {
		return conn, nil
	}
	conn, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	return pooled{conn, p}, nil
}

func (p *Pool) take() (conn io.ReadWriteCloser) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.idle) > 0 {
		conn, p.idle = p.idle[0], p.idle[1:]
	}
	return conn
}

// keep says whether the pool took the connection.
func (p *Pool) keep(conn pooled) bool {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.closed || len(p.idle) == mostIdle {
		return false
	}
	p.idle = append(p.idle, conn)
	return true
}

// Close closes the connections that are idle, and the others as their calls end.
func (p *Pool) Close() {
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, conn := range p.idle {
		_ = conn.Close()
	}
	p.idle, p.closed = nil, true
}

// release ends the use of a stream whose call has been answered.
func (s *Stream) release() {
	if conn, ok := s.WriteCloser.(pooled); !ok || !conn.pool.keep(conn) {
		_ = s.Close()
	}
}
