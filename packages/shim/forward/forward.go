// Package forward catches the connections that containerd's port-forward makes, to localhost in the pod's namespace on the host.
package forward

import (
	"context"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/bpf"
	"fastiov/packages/internal/jail"
)

// Listener accepts a connection to any port of 127.0.0.1. The connection's local address has that port.
type Listener struct {
	*net.TCPListener
	steering int
}

// Listen opens a Listener in a network namespace.
func Listen(namespacePath string) (*Listener, error) {
	namespace, err := os.Open(namespacePath)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	l := &Listener{}
	err = jail.InNetwork(namespace, func() error {
		// A map of sockets refuses MPTCP, which is Go's default.
		var plain net.ListenConfig
		plain.SetMultipathTCP(false)
		listener, err := plain.Listen(context.Background(), "tcp4", "127.0.0.1:0")
		l.TCPListener, _ = listener.(*net.TCPListener)
		return err
	})
	if err != nil {
		return nil, err
	}
	if l.steering, err = steer(namespace, l.TCPListener); err != nil {
		_ = l.TCPListener.Close()
		return nil, fmt.Errorf("steering all ports to one socket: %w", err)
	}
	return l, nil
}

// Close must be called once.
func (l *Listener) Close() error {
	_ = unix.Close(l.steering)
	return l.TCPListener.Close()
}

// steer attaches a program to the namespace's lookup of sockets, until the descriptor that it returns is closed.
func steer(namespace *os.File, listener *net.TCPListener) (int, error) {
	const keySize, valueSize, entries = 4, 8, 1
	sockets, err := bpf.Call(unix.BPF_MAP_CREATE, &[...]uint32{unix.BPF_MAP_TYPE_SOCKMAP, keySize, valueSize, entries})
	if err != nil {
		return 0, err
	}
	defer unix.Close(int(sockets))
	if err := store(sockets, listener); err != nil {
		return 0, err
	}
	program, err := bpf.Load(unix.BPF_PROG_TYPE_SK_LOOKUP, unix.BPF_SK_LOOKUP, lookup(sockets))
	if err != nil {
		return 0, err
	}
	defer unix.Close(int(program))
	link, err := bpf.Call(unix.BPF_LINK_CREATE, &[...]uint32{program, uint32(namespace.Fd()), unix.BPF_SK_LOOKUP})
	return int(link), err
}

func store(sockets uint32, listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var descriptor uint64
	if err := raw.Control(func(fd uintptr) { descriptor = uint64(fd) }); err != nil {
		return err
	}
	_, err = bpf.Call(unix.BPF_MAP_UPDATE_ELEM, &struct {
		sockets uint32
		key     *uint32
		value   *uint64
	}{sockets, new(uint32), &descriptor})
	return err
}

// lookup leaves every other address alone. No packet from a link can have this one, so the pod's neighbours never reach its loopback.
func lookup(sockets uint32) []bpf.Instruction {
	// The registers. The request is a struct bpf_sk_lookup.
	const result, first, second, third, request, socket, stack = 0, 1, 2, 3, 6, 7, 10
	const localAddressField, localhostInNetworkOrder, pass = 40, 0x0100007f, 1
	const mapLookup, release, assign = 1, 86, 124
	move := func(to, from uint8) bpf.Instruction {
		return bpf.Op(unix.BPF_ALU64|unix.BPF_MOV|unix.BPF_X, to, from, 0, 0)
	}
	call := func(helper int32) bpf.Instruction { return bpf.Op(unix.BPF_JMP|unix.BPF_CALL, 0, 0, 0, helper) }
	return []bpf.Instruction{
		move(request, first), bpf.LoadWord(second, request, localAddressField),
		bpf.SkipIf(second, unix.BPF_JEQ, localhostInNetworkOrder, 2), bpf.Set(result, pass), bpf.Exit,

		bpf.Op(unix.BPF_ST|unix.BPF_MEM|unix.BPF_W, stack, 0, -4, 0),
		move(second, stack), bpf.Op(unix.BPF_ALU64|unix.BPF_ADD, second, 0, 0, -4),
		bpf.Op(unix.BPF_LD|unix.BPF_DW|unix.BPF_IMM, first, unix.BPF_PSEUDO_MAP_FD, 0, int32(sockets)), {},
		call(mapLookup), bpf.SkipIf(result, unix.BPF_JNE, 0, 2), bpf.Set(result, pass), bpf.Exit,

		move(socket, result), move(first, request), move(second, socket), bpf.Set(third, 0), call(assign),
		move(first, socket), call(release), bpf.Set(result, pass), bpf.Exit,
	}
}
