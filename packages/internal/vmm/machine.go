// Package vmm runs one guest: its memory, its QEMU, and the cgroup that holds its processes.
package vmm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// Machine is a running QEMU.
type Machine struct {
	*Process
	// ContextID is the guest's vsock address.
	ContextID uint32
	// Console holds the end of what the guest has printed.
	Console *Tail
	// Reports is the port that the agent calls. Close it once the agent has.
	Reports *agentapi.Listener
	devices int
	state   *os.File
	monitor *monitor
	// vcpus has the threads of a dedicated guest's.
	vcpus []int
}

// Launch starts QEMU in a group.
func Launch(group *Group, config Config) (_ *Machine, err error) {
	image, imageSize, err := config.rootImage()
	if err != nil {
		return nil, err
	}
	vhost, contextID, err := claimContextID()
	if err != nil {
		return nil, err
	}
	defer vhost.Close()
	confinement, err := config.jail(contextID)
	if err != nil {
		return nil, err
	}
	reports, err := agentapi.Listen(contextID)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = reports.Close()
		}
	}()
	files := make([]*os.File, descriptorCount)
	for _, tap := range config.Taps {
		vhostNet, err := os.OpenFile("/dev/vhost-net", os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		defer vhostNet.Close()
		files = append(files, tap.File, vhostNet)
	}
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

	files[memoryDescriptor], files[fileServerDescriptor] = config.Memory.file, config.FileServer
	files[vsockDescriptor], files[monitorDescriptor], files[consoleDescriptor] = vhost, theirMonitor, theirConsole
	files[stateDescriptor], files[rootDescriptor], files[layoutDescriptor] = config.State, config.OwnRoot, config.OwnLayout
	if config.Spare != nil {
		files[spareDescriptor] = config.Spare.file
	}
	process, err := group.start(qemuProgram, config.arguments(contextID, image, imageSize), files[firstDescriptor:], confinement)
	if err != nil {
		return nil, errors.Join(err, monitor.Close(), console.Close())
	}
	return &Machine{process, contextID, Follow(tee(console, config.ConsoleLog)), reports, len(config.Devices), config.State, newMonitor(monitor), nil}, nil
}

// WaitRunning returns once QEMU has built the machine, and opened its devices.
func (m *Machine) WaitRunning(ctx context.Context) error {
	return m.execute(ctx, "qmp_capabilities", nil, nil)
}

// VCPUThreads returns the id of each vCPU's thread. Call it after WaitRunning, and before the guest has run anything of its tenant's.
func (m *Machine) VCPUThreads(ctx context.Context) (threads []int, _ error) {
	var vcpus []struct {
		Thread int `json:"thread-id"`
	}
	err := m.execute(ctx, "query-cpus-fast", nil, &vcpus)
	for _, vcpu := range vcpus {
		threads = append(threads, vcpu.Thread)
	}
	return threads, err
}

// MapForDMA makes the map that MapLater left out. Call it after WaitRunning.
func (m *Machine) MapForDMA(ctx context.Context) error {
	for i := range m.devices {
		if err := m.setProperty(ctx, "/machine/peripheral/"+deviceID(i), "x-dma-map", true); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) setProperty(ctx context.Context, path, name string, value any) error {
	return m.execute(ctx, "qom-set", map[string]any{"path": path, "property": name, "value": value}, nil)
}

// CloseMonitor must follow the last command. QEMU would hoard the events that nobody reads,
// and a guest can cause those at will. A dedicated guest's are read, and its monitor stays.
func (m *Machine) CloseMonitor() {
	if m.monitor.replies == nil {
		_ = m.monitor.conn.Close()
	}
}

// execute runs a command, and replaces a broken connection by the reason why QEMU quit.
func (m *Machine) execute(ctx context.Context, command string, arguments, reply any) error {
	err := m.monitor.execute(ctx, command, arguments, reply)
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

// FoundUnreset says whether QEMU quit because the kernel could not reset the device at address.
// Only QEMU's own words count: an error that quotes the guest may say anything.
func (m *Machine) FoundUnreset(address string) bool {
	return m.EndedByItself() && strings.Contains(m.output.String(), address+": the device was not reset")
}

// A guest's vsock address is also the id of its QEMU's user, since the kernel keeps each address to one guest.
// systemd, subordinate ranges and the reserved vsock ports all leave these numbers alone.
const firstGuestID, guestIDs = 0x7000_0000, 0x0ffe_0000

// claimContextID picks an address at random, so that a late call never reaches another pod's guest.
// It also numbers the port to which the guest reports, and QEMU's user.
func claimContextID() (*os.File, uint32, error) {
	const setGuestCID = 0x4008af60
	vhost, err := os.OpenFile("/dev/vhost-vsock", os.O_RDWR, 0)
	if err != nil {
		return nil, 0, err
	}
	for {
		id := firstGuestID + rand.Uint64N(guestIDs)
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
