package main

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"fastiov/packages/internal/handover"
)

func TestDeleteRemovesTheSocketAndLeavesOnlyAGuestToTheShim(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("socket", nil, 0o600), os.WriteFile(handover.AddressFile, []byte("unix://socket"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if !clearBundle() {
		t.Error("a bundle with no guest was left to the shim")
	}
	if _, err := os.Stat("socket"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the socket: %v", err)
	}
	// The cgroup may be gone while the daemon still has the guest's memory booked.
	if err := os.Symlink("gone", handover.GroupLink); err != nil {
		t.Fatal(err)
	}
	if clearBundle() {
		t.Error("a bundle with a guest was taken for clean")
	}
}

func TestALauncherWhoseContainerdHasDiedDoesNotWaitForItsLog(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := syscall.Mkfifo("log", 0o600); err != nil {
		t.Fatal(err)
	}
	if err := spawn(request{}, -1, "unix://socket"); !errors.Is(err, syscall.ENXIO) {
		t.Errorf("got %v", err)
	}
}
