package boot

import (
	"context"
	"fmt"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

// Report tells the host that the agent listens, and returns once this guest is one pod's.
// If the host makes a template of the guest, prepare runs first, and Report returns in each copy.
func Report(ctx context.Context, prepare func(agentapi.Welcome) error) error {
	for {
		welcome, err := agentapi.Hello.Call(ctx, dialHost, rpc.Empty{})
		if err == nil {
			err = reseed(welcome.Seed)
		}
		if err != nil || !welcome.Template {
			return err
		}
		if err := prepare(welcome); err != nil {
			return err
		}
		_, _ = agentapi.Park.Call(ctx, dialHost, rpc.Empty{})
		if err := takeHostTime(); err != nil {
			return fmt.Errorf("reading the host's clock: %w", err)
		}
	}
}

func dialHost(ctx context.Context) (io.ReadWriteCloser, error) {
	vsock, err := unix.Open("/dev/vsock", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/vsock: %w", err)
	}
	defer unix.Close(vsock)
	address, err := unix.IoctlGetUint32(vsock, unix.IOCTL_VM_SOCKETS_GET_LOCAL_CID)
	if err != nil {
		return nil, fmt.Errorf("reading the guest's address: %w", err)
	}
	return agentapi.Dial(ctx, unix.VMADDR_CID_HOST, address)
}

// reseed makes all that the kernel draws from now on depend on seed.
func reseed(seed []byte) error {
	if len(seed) != agentapi.SeedSize {
		return fmt.Errorf("the host sent a seed of %d bytes", len(seed))
	}
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening /dev/urandom: %w", err)
	}
	defer unix.Close(random)
	entropy := struct {
		bits, size int32
		seed       [agentapi.SeedSize]byte
	}{8 * agentapi.SeedSize, agentapi.SeedSize, [agentapi.SeedSize]byte(seed)}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&entropy))); errno != 0 {
		return fmt.Errorf("adding entropy: %w", errno)
	}
	// Or the seed would wait in the pool for up to a minute.
	if err := unix.IoctlSetInt(random, unix.RNDRESEEDCRNG, 0); err != nil {
		return fmt.Errorf("reseeding: %w", err)
	}
	return nil
}

// takeHostTime sets the wall clock, which stood still while the guest was a template.
func takeHostTime() error {
	clock, err := os.Open("/dev/ptp0")
	if err != nil {
		return err
	}
	defer clock.Close()
	var now unix.Timespec
	if err := unix.ClockGettime(unix.FdToClockID(int(clock.Fd())), &now); err != nil {
		return err
	}
	return unix.ClockSettime(unix.CLOCK_REALTIME, &now)
}
