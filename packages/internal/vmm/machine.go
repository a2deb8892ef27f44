// Package vmm runs one guest: its memory, its QEMU, and the cgroup that holds its processes.
package vmm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Machine is a running QEMU.
type Machine struct {
	*Process
	// ContextID is the guest's vsock address.
	ContextID uint32
	// Console holds the end of what the guest has printed.
	Console *Tail
	devices int
	monitor *monitor
}

// Launch starts QEMU in a group. The guest boots at once.
func Launch(group *Group, config Config) (*Machine, error) {
	image, err := os.Stat(rootImage)
	if err != nil {
		return nil, err
	}
	vhost, contextID, err := claimContextID()
	if err != nil {
		return nil, err
	}
	defer vhost.Close()
	monitor, theirMonitor, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirMonitor.Close()
	console, theirConsole, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, monitor.Close())
	}
	defer theirConsole.Close()

	files := make([]*os.File, descriptorCount)
	files[memoryDescriptor], files[fileServerDescriptor] = config.Memory.file, config.FileServer
	files[vsockDescriptor], files[monitorDescriptor], files[consoleDescriptor] = vhost, theirMonitor, theirConsole
	process, err := group.Start(qemuProgram, config.arguments(contextID, image.Size()), files[firstDescriptor:])
	if err != nil {
		return nil, errors.Join(err, monitor.Close(), console.Close())
	}
	return &Machine{process, contextID, Follow(console), len(config.Devices), newMonitor(monitor)}, nil
}

// WaitRunning returns once QEMU has built the machine, and opened its devices.
func (m *Machine) WaitRunning(ctx context.Context) error {
	return m.explain(ctx, m.monitor.execute(ctx, "qmp_capabilities", nil))
}

// MapForDMA makes the map that Config.DeferDMAMap left out. Call it after WaitRunning.
func (m *Machine) MapForDMA(ctx context.Context) error {
	for i := range m.devices {
		property := map[string]any{"path": "/machine/peripheral/" + deviceID(i), "property": "x-dma-map", "value": true}
		if err := m.monitor.execute(ctx, "qom-set", property); err != nil {
			return m.explain(ctx, err)
		}
	}
	return nil
}

// CloseMonitor must follow the last command. QEMU would hoard the events that nobody reads,
// and a guest can cause those at will.
func (m *Machine) CloseMonitor() { _ = m.monitor.conn.Close() }

// explain replaces a broken connection by the reason why QEMU quit.
func (m *Machine) explain(ctx context.Context, err error) error {
	if !errors.Is(err, errMonitorClosed) {
		return err
	}
	select {
	case <-m.Exited:
		return m.Failure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Failure says why the machine ended. Call it once Exited is closed.
func (m *Machine) Failure() error {
	if !m.Succeeded() {
		return m.Process.Failure()
	}
	// QEMU quits cleanly when its guest resets, as it does on a panic.
	<-m.Console.Ended
	return fmt.Errorf("the guest stopped; its console ends with %q", m.Console)
}

// claimContextID picks an address at random, so that a late call never reaches another pod's guest.
func claimContextID() (*os.File, uint32, error) {
	const setGuestCID, firstGuest = 0x4008af60, 3
	vhost, err := os.OpenFile("/dev/vhost-vsock", os.O_RDWR, 0)
	if err != nil {
		return nil, 0, err
	}
	for {
		id := firstGuest + rand.Uint64N(1<<31)
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, vhost.Fd(), setGuestCID, uintptr(unsafe.Pointer(&id))); errno {
		case 0:
			return vhost, uint32(id), nil
		case unix.EADDRINUSE:
		default:
			return nil, 0, errors.Join(fmt.Errorf("claiming a vsock address: %w", errno), vhost.Close())
		}
	}
}

func socketPair() (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("making a socket pair: %w", err)
	}
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}
