package agentapi

import (
	"context"
	"crypto/rand"

	"fastiov/packages/internal/rpc"
)

// The agent's own calls. It makes them to the host's port that has the number of the guest's address,
// so that the host need not poll, and a restored guest needs no word of where to report.
const (
	// Hello says that the agent listens. It serves no call before it has taken the Welcome in.
	Hello rpc.Method[rpc.Empty, Welcome] = "Hello"
	// Park says that the guest can be saved. It is never answered: a restore breaks the connection.
	Park rpc.Method[rpc.Empty, rpc.Empty] = "Park"
)

// SeedSize is the length of Welcome.Seed, in bytes.
const SeedSize = 32

// Welcome tells a guest what it is for.
type Welcome struct {
	// Seed sets the guest's random numbers apart from those of its template's other copies.
	Seed []byte `json:"seed"`
	// Template asks the guest to get ready for any pod, and to Park.
	Template bool `json:"template"`
	// DeviceAliases are the modaliases of the devices whose drivers a template loads ahead.
	DeviceAliases []string `json:"device_aliases"`
	// VFIO has a template load vfio-pci.
	VFIO bool `json:"vfio,omitempty"`
}

// NewSeed draws a seed for a guest.
func NewSeed() []byte {
	seed := make([]byte, SeedSize)
	_, _ = rand.Read(seed)
	return seed
}

// Greet waits for a guest's Hello, and answers it with a fresh seed.
func (l *Listener) Greet(ctx context.Context, welcome Welcome) error {
	welcome.Seed = NewSeed()
	greeted := false
	server := rpc.Server{}
	Hello.Handle(server, func(context.Context, rpc.Empty) (Welcome, error) {
		greeted = true
		return welcome, nil
	})
	for !greeted {
		if err := l.serveOne(ctx, server); err != nil {
			return err
		}
	}
	return nil
}

// WhileParked waits for a guest's Park, and runs work before it hangs up.
func (l *Listener) WhileParked(ctx context.Context, work func() error) error {
	var outcome error
	parked := false
	server := rpc.Server{}
	Park.Handle(server, func(context.Context, rpc.Empty) (rpc.Empty, error) {
		parked, outcome = true, work()
		return rpc.Empty{}, nil
	})
	for !parked {
		if err := l.serveOne(ctx, server); err != nil {
			return err
		}
	}
	return outcome
}

func (l *Listener) serveOne(ctx context.Context, server rpc.Server) error {
	conn, err := l.AcceptFrom(ctx, l.Port)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	server.ServeConn(conn)
	return nil
}
