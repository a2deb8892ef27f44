package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
)

func TestAnExitIsSeenBeforeTheParentReapsIt(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "infinity")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Wait() }()
	id, err := Find(child.Process.Pid)
	if err != nil || id.Exited() {
		t.Errorf("a live process counts as gone: %v", err)
	}
	go func() { _ = child.Process.Kill() }()
	if err := id.Wait(t.Context()); err != nil || !id.Exited() {
		t.Errorf("a killed process counts as alive: %v", err)
	}
}

func TestAPidThatWasUsedAgainIsAnotherProcess(t *testing.T) {
	self, err := Find(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	if earlier := (ID{self.PID, self.Started - 1}); !earlier.Exited() {
		t.Error("the pid's earlier owner counts as alive")
	}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if err := self.Wait(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a live process ended with %v", err)
	}
}
