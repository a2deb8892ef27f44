package vmm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// All that this file exports is for a guest that has had Dedicate. A context that ends during a command closes the monitor for
// good, so the calls that wait long take a second one, which ends the wait alone.

type object = map[string]any

// The states of a migration in which QEMU waits.
const (
	statePaused    = "pre-switchover"
	stateCompleted = "completed"
	stateFailed    = "failed"
	stateCancelled = "cancelled"
)

// HasVFIO says whether QEMU has any device of the host open, and so may get DMA from it.
func (m *Machine) HasVFIO() bool {
	for _, name := range OpenFiles(m.PID) {
		if strings.HasPrefix(name, "/dev/vfio/") || name == "anon_inode:[vfio-device]" {
			return true
		}
	}
	return false
}

// Unplug takes the guest's one device, whether or not its driver has let go. It returns once that is closed.
func (m *Machine) Unplug(ctx context.Context) error {
	if err := m.setProperty(ctx, "/machine/q35/pcie.0", "hotplug-handler", "/machine/q35"); err != nil {
		return err
	}
	if err := m.execute(ctx, "device_del", object{"id": deviceID(0)}, nil); err != nil {
		return err
	}
	// QEMU closes it later, and tells nobody.
	for m.HasVFIO() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for QEMU to close the VF: %w", context.Cause(ctx))
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// Plug undoes Unplug. The vCPUs run on meanwhile.
func (m *Machine) Plug(ctx context.Context, address string) error {
	return m.execute(ctx, "device_add", object{
		"driver": "vfio-pci", "id": deviceID(0), "addr": fmt.Sprintf("%x", firstDeviceSlot), "sysfsdev": sysfsFolder(address),
		"rombar": 0, "x-reset-on-open": true,
	}, nil)
}

func (m *Machine) beginMigration(ctx context.Context, command string, stream *os.File, capabilities ...string) error {
	var states []object
	for _, name := range append(capabilities, "events") {
		states = append(states, object{"capability": name, "state": true})
	}
	if err := m.execute(ctx, "migrate-set-capabilities", object{"capabilities": states}, nil); err != nil {
		return err
	}
	if err := m.execute(ctx, "getfd", withFile{object{"fdname": "stream"}, stream}, nil); err != nil {
		return err
	}
	return m.execute(ctx, command, object{"uri": "fd:stream"}, nil)
}

// Send writes the guest's memory to a socket, and returns when the guest has stopped for the rest. One that
// dirties it too quickly for that is slowed down.
func (m *Machine) Send(ctx, wait context.Context, stream *os.File, downtime time.Duration) error {
	const noLimit = 1 << 40
	parameters := object{"downtime-limit": downtime.Milliseconds(), "max-bandwidth": noLimit}
	if err := m.execute(ctx, "migrate-set-parameters", parameters, nil); err != nil {
		return err
	}
	if err := m.beginMigration(ctx, "migrate", stream, "pause-before-switchover", "auto-converge"); err != nil {
		return err
	}
	return m.awaitMigration(ctx, wait, statePaused)
}

// FinishSending writes the rest of the memory, and the devices. The guest stays stopped.
func (m *Machine) FinishSending(ctx, wait context.Context) error {
	if err := m.execute(ctx, "migrate-continue", object{"state": statePaused}, nil); err != nil {
		return err
	}
	return m.awaitMigration(ctx, wait, stateCompleted)
}

// StopSending ends a Send, if one is under way.
func (m *Machine) StopSending(ctx context.Context) error {
	if err := m.execute(ctx, "migrate_cancel", nil, nil); err != nil {
		return err
	}
	return m.awaitMigration(ctx, ctx, "", stateCancelled, stateFailed, stateCompleted)
}

// Receive reads a guest with Config.Restored from a socket. It stays stopped. QEMU quits if the stream is unfit.
func (m *Machine) Receive(ctx, wait context.Context, stream *os.File) error {
	if err := m.beginMigration(ctx, "migrate-incoming", stream); err != nil {
		return err
	}
	return m.awaitMigration(ctx, wait, stateCompleted)
}

// Announce tells the switches where the guest's virtio-net devices are, with no help from the guest.
func (m *Machine) Announce(ctx context.Context) error {
	return m.execute(ctx, "announce-self", object{"initial": 50, "max": 550, "rounds": 3, "step": 100}, nil)
}

func (m *Machine) awaitMigration(ctx, wait context.Context, states ...string) error {
	for {
		if reached, err := m.migrationIsIn(ctx, states...); reached || err != nil {
			return err
		}
		select {
		case <-m.monitor.migrated:
		case <-m.Exited:
			return m.Failure()
		case <-wait.Done():
			return context.Cause(wait)
		}
	}
}

// migrationIsIn fails for one that has ended in any other state.
func (m *Machine) migrationIsIn(ctx context.Context, states ...string) (bool, error) {
	var progress struct {
		Status string `json:"status"`
		Error  string `json:"error-desc"`
	}
	if err := m.execute(ctx, "query-migrate", nil, &progress); err != nil {
		return false, err
	}
	reached := slices.Contains(states, progress.Status)
	if !reached && (progress.Status == stateFailed || progress.Status == stateCancelled) {
		return false, fmt.Errorf("QEMU's migration has %s: %s", progress.Status, progress.Error)
	}
	return reached, nil
}
