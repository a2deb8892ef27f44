package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"

	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/shim/pod"
)

// mover answers the calls of package moving, for a dedicated pod.
type mover struct {
	*Service
	guest *pod.Pod
	// config is the encoded PodSandboxConfig.
	config []byte

	// turn is held for all of a connection, and guards the rest.
	turn sync.Mutex
	// described and leaving are the guest and the containers of a departure that has begun.
	described moving.Guest
	leaving   []*process
	begun     bool
	// committed is set while the guest may be running elsewhere.
	committed bool
}

// listenForMoves serves until the pod is gone.
func (s *Service) listenForMoves(guest *pod.Pod, config []byte) error {
	if err := os.MkdirAll(moving.SocketFolder, 0o700); err != nil {
		return err
	}
	listener, err := net.Listen("unix", moving.Socket(guest.ID))
	if err != nil {
		return err
	}
	m := &mover{Service: s, guest: guest, config: config}
	go func() {
		<-guest.Gone
		_ = listener.Close()
		// One that was left stopped after its commit still has its containers held.
		m.turn.Lock()
		defer m.turn.Unlock()
		m.letGo()
	}()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go m.serve(conn)
		}
	}()
	return nil
}

func (m *mover) serve(conn net.Conn) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.methods().ServeCalls(conn)
	if !m.begun || m.committed && m.guest.Cause() == nil {
		return
	}
	if err := m.stay(); err != nil && m.guest.Cause() == nil {
		slog.Error("the pod stays, and may have no VF", "sandbox", m.guest.ID, "error", err)
	}
}

func (m *mover) methods() rpc.Server {
	server := rpc.Server{}
	// when refuses a call that is out of its order.
	when := func(ready func() bool, work func(context.Context) error) func(context.Context, rpc.Empty) (rpc.Empty, error) {
		return func(ctx context.Context, _ rpc.Empty) (rpc.Empty, error) {
			if !ready() {
				return rpc.Empty{}, errOutOfOrder
			}
			return rpc.Empty{}, work(ctx)
		}
	}
	begun, committed := func() bool { return m.begun }, func() bool { return m.committed }
	moving.Begin.Handle(server, m.begin)
	moving.Detach.Handle(server, when(begun, func(context.Context) error { return m.guest.Detach() }))
	moving.Send.Handle(server, m.send)
	moving.Finish.Handle(server, when(begun, m.guest.Finish))
	moving.Commit.Handle(server, when(begun, func(context.Context) error {
		m.committed = true
		return nil
	}))
	moving.End.Handle(server, when(committed, m.guest.Depart))
	moving.Locate.Handle(server, m.locate)
	moving.Receive.Handle(server, m.receive)
	moving.Run.Handle(server, m.run)
	moving.Stay.Handle(server, func(_ context.Context, undoCommit bool) (rpc.Empty, error) {
		if m.committed && !undoCommit || m.guest.IsArriving() {
			return rpc.Empty{}, errElsewhere
		}
		return rpc.Empty{}, m.stay()
	})
	return server
}

var (
	errOutOfOrder = errors.New("the call is out of its order")
	errElsewhere  = errors.New("the pod is stopped here, and may be running on another node")
)

func (m *mover) begin(ctx context.Context, _ rpc.Empty) (out moving.Departure, err error) {
	if m.begun || m.guest.IsArriving() {
		return out, errElsewhere
	}
	if out, err = m.guest.Departure(ctx); err != nil {
		return out, err
	}
	// After an arrival or a departure that failed halfway.
	if err := m.guest.Stay(); err != nil {
		return out, err
	}
	m.roster.Lock()
	m.begun, m.described, m.leaving, out.Config = true, out.Guest, m.containers(), m.config
	names := map[string]bool{}
	for _, p := range m.leaving {
		if err := p.checkMovable(names); err != nil {
			return out, fmt.Errorf("container %.64q: %w", p.cargo.Name, err)
		}
		out.Guest.Containers, out.Files = append(out.Guest.Containers, p.cargo), append(out.Files, p.files)
	}
	return out, nil
}

func (m *mover) send(ctx context.Context, in moving.SendRequest) (moving.Positions, error) {
	if !m.begun {
		return nil, errOutOfOrder
	}
	if err := m.guest.Send(ctx, in); err != nil {
		return nil, err
	}
	positions := moving.Positions{}
	ctx, cancel := context.WithTimeout(ctx, m.guest.CallTimeout()/6)
	defer cancel()
	for _, p := range m.leaving {
		position, err := p.stdio.freeze(ctx)
		if positions[p.cargo.ID] = position; err != nil {
			return nil, fmt.Errorf("container %.64q: %w", p.cargo.Name, err)
		}
	}
	return positions, nil
}

func (m *mover) stay() error {
	// A command that was killed, or got no answer to its commit, has left them for a pod that is away.
	if m.begun && m.guest.Cause() == nil {
		if err := moving.LocalHolds.Reclaim(m.described, m.guest.ID); err != nil {
			slog.Warn("the pod's addresses will outlast it", "sandbox", m.guest.ID, "error", err)
		}
	}
	m.letGo()
	return m.guest.Stay()
}

func (m *mover) letGo() {
	if m.begun {
		for _, p := range m.leaving {
			p.stdio.thaw()
		}
		m.roster.Unlock()
	}
	m.begun, m.committed, m.leaving = false, false, nil
}

func (m *mover) locate(context.Context, rpc.Empty) (files []moving.Files, _ error) {
	if !m.guest.IsArriving() {
		return nil, errOutOfOrder
	}
	made := map[string]moving.Files{}
	for _, p := range m.containers() {
		p.awaitChange()
		here := p.files
		here.Root = fmt.Sprintf("/proc/%d/root%s", hostPID, m.guest.Share.RootOf(string(p.cargo.ID)))
		made[p.cargo.Name] = here
	}
	for _, container := range m.guest.Ticket.Guest.Containers {
		here, exists := made[container.Name]
		if !exists {
			return nil, fmt.Errorf("container %.64q has not been made", container.Name)
		}
		files = append(files, here)
	}
	return files, nil
}

func (m *mover) receive(ctx context.Context, socket string) (rpc.Empty, error) {
	if !m.guest.IsArriving() {
		return rpc.Empty{}, errOutOfOrder
	}
	return rpc.Empty{}, m.guest.Receive(ctx, socket)
}

func (m *mover) run(_ context.Context, positions moving.Positions) (rpc.Empty, error) {
	if !m.guest.IsArriving() {
		return rpc.Empty{}, errOutOfOrder
	}
	for _, p := range m.containers() {
		p.stdio.resumeAt(positions[p.cargo.ID])
	}
	return rpc.Empty{}, m.guest.Run()
}
