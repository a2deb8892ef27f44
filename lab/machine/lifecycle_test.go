package machine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// idleLab returns a lab in an empty checkout.
func idleLab(t *testing.T) *Lab {
	t.Helper()
	lab := &Lab{checkout: t.TempDir(), inBuildRoot: true}
	must(t, os.MkdirAll(lab.path(stateDir), 0o755))
	must(t, os.WriteFile(lab.path(imageFile), nil, 0o644))
	return lab
}

// standIn starts a process that runs until the test ends, in place of QEMU.
func standIn(t *testing.T, start func(*exec.Cmd) error) process {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sleep", "infinity")
	must(t, start(cmd))
	t.Cleanup(func() { _ = cmd.Wait() })
	p, _ := findProcess(cmd.Process.Pid)
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSecondUpIsRefusedAndTheFirstNodeKeepsRunning(t *testing.T) {
	lab := idleLab(t)
	must(t, lab.recordQEMU(standIn(t, (*exec.Cmd).Start)))

	if err := lab.Up(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "up already") {
		t.Errorf("got %v, want a refusal", err)
	}
	if !lab.Running() {
		t.Error("the first node was stopped")
	}
}

func TestDownEndsWhatRunsInTheLabAndCanBeRepeated(t *testing.T) {
	lab := idleLab(t)
	qemu := standIn(t, func(cmd *exec.Cmd) error { return lab.startInNetwork(cmd, 2) })
	must(t, lab.recordQEMU(qemu))
	server := lab.PeerCommand(t.Context(), "sh", "-c", "echo; exec sleep infinity")
	joined, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	_, err = joined.Read(make([]byte, 1))
	must(t, err)

	must(t, lab.Down(t.Context()))
	must(t, lab.Down(t.Context()))

	if _, live := findProcess(server.Process.Pid); live || qemu.alive() || exists(lab.path(stateDir)) {
		t.Errorf("left behind: the server %t, QEMU %t, files %t", live, qemu.alive(), exists(lab.path(stateDir)))
	}
	if err := lab.Command(t.Context(), "true").Run(); !errors.Is(err, ErrDown) {
		t.Errorf("a command after Down: got %v, want %v", err, ErrDown)
	}
}

func TestDownSparesAProcessThatHasInheritedQEMUsPid(t *testing.T) {
	lab := idleLab(t)
	stranger := standIn(t, (*exec.Cmd).Start)
	must(t, lab.recordQEMU(process{pid: stranger.pid, started: "1"}))

	must(t, lab.Down(t.Context()))

	if !stranger.alive() {
		t.Error("it was killed")
	}
}

func TestPeerHasARouteToPodsAndNoneOut(t *testing.T) {
	lab := idleLab(t)
	must(t, lab.recordQEMU(standIn(t, func(cmd *exec.Cmd) error { return lab.startInNetwork(cmd, 1) })))

	routes, err := run(lab.PeerCommand(t.Context(), "ip", "route"))
	must(t, err)

	if !strings.Contains(routes, "198.18.0.0/16 dev peer") || strings.Contains(routes, "default") {
		t.Errorf("the routes are:\n%s", routes)
	}
}

func TestWaitEndsWithTheConsolesLastWordsWhenQEMUDies(t *testing.T) {
	lab := idleLab(t)
	qemu := standIn(t, (*exec.Cmd).Start)
	must(t, lab.recordQEMU(qemu))
	console := "first\r\n" + strings.Repeat("noise\r\n", tailLines) + "\x1b[0;31mKernel panic\x1b[0m\r\n"
	must(t, os.WriteFile(lab.path(lab.file(consoleLog)), []byte(console), 0o644))

	err := lab.whileQEMURuns(t.Context(), func(ctx context.Context) error {
		must(t, qemu.kill(t.Context()))
		<-ctx.Done()
		return ctx.Err()
	})

	if !errors.Is(err, errQEMUExited) || !strings.HasSuffix(err.Error(), "noise\nKernel panic") ||
		strings.Contains(err.Error(), "first") {
		t.Errorf("got %q", err)
	}
}

func TestACrashIsFoundBehindTheNextBoot(t *testing.T) {
	lab := idleLab(t)
	boot := strings.Repeat("[\x1b[0;32m  OK  \x1b[0m] Reached a target\r\n", 2*crashLines)
	must(t, os.WriteFile(lab.path(lab.file(consoleLog)), []byte(boot), 0o644))
	if crash := lab.Crash(); crash != "" {
		t.Errorf("a sound boot has the crash %q", crash)
	}

	const oops = "fastiov login: [  61.5] BUG: kernel NULL pointer dereference\n[  61.6] Kernel panic - not syncing\n"
	must(t, os.WriteFile(lab.path(lab.file(consoleLog)), []byte(boot+oops+boot), 0o644))
	if crash := lab.Crash(); !strings.HasPrefix(crash, oops) || strings.Count(crash, "\n") >= crashLines {
		t.Errorf("got %q", crash)
	}
}
