package vmm

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"golang.org/x/sys/unix"
)

// stateAddress is Config.State, as QEMU's migration names it.
var stateAddress = map[string]any{"uri": "file:" + inherited(stateDescriptor)}

// Fingerprint changes with the files that a saved guest depends on.
func Fingerprint() (string, error) {
	hash := fnv.New32a()
	for _, path := range []string{qemuProgram, smpKernel, upKernel, RootImage} {
		var file unix.Stat_t
		if err := unix.Stat(path, &file); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		_, _ = fmt.Fprintln(hash, file.Ino, file.Size, file.Mtim)
	}
	return fmt.Sprintf("%08x", hash.Sum32()), nil
}

// Save stops the guest for good, and writes all of it but its memory to Config.State.
func (m *Machine) Save(ctx context.Context) (err error) {
	// QEMU opens the file again, as its own user. The QEMUs of the copies may only read it.
	if err := m.state.Chmod(0o666); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.state.Chmod(0o444)) }()
	if err := m.execute(ctx, "stop", nil, nil); err != nil {
		return err
	}
	if err := m.execute(ctx, "migrate", stateAddress, nil); err != nil {
		return err
	}
	for {
		if saved, err := m.migrationIsIn(ctx, stateCompleted); saved || err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Restore lets a guest with Config.Restored go on from Config.State. Its memory must be in place.
// QEMU quits if it can't read the state.
func (m *Machine) Restore(ctx context.Context) error {
	return m.execute(ctx, "migrate-incoming", stateAddress, nil)
}
