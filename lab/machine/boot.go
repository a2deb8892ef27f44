package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	printBootID = "cat /proc/sys/kernel/random/boot_id"
	// A failed unit doesn't fail the lab: a node with a wrong node.toml is worth logging in to.
	printFailedUnits = `systemctl is-system-running --wait --quiet ||
		systemctl list-units --failed --plain --no-legend | cut -d' ' -f1`
	checkContainerd = `systemctl is-active --quiet containerd ||
		{ journalctl --boot --unit containerd --lines 10 --no-pager >&2; exit 1; }`

	tailLines  = 25
	crashLines = 70
)

var (
	errQEMUExited = errors.New("QEMU exited: it failed, or the node powered off or reset")
	// escapes matches the terminal's control sequences, which firmware and systemd use freely.
	escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\)|.)|\r`)
	// kernelFault matches the first line of a report, which may follow the login prompt.
	kernelFault = regexp.MustCompile(`\[[ 0-9.]+\] (BUG:|kernel BUG|Oops|Kernel panic|Out of memory|INFO: task|rcu: INFO)`)
)

// awaitBoot waits for the end of a boot other than the one with the id lastBoot.
func (l *Lab) awaitBoot(ctx context.Context, lastBoot string, report progress) error {
	var attempt error
	err := poll(ctx, 500*time.Millisecond, func() bool {
		id, err := run(l.Command(ctx, printBootID))
		if ctx.Err() == nil {
			attempt = err
		}
		return err == nil && id != lastBoot
	})
	if err != nil {
		return errors.Join(fmt.Errorf("waiting for SSH: %w", err), attempt)
	}
	report.say("SSH answers")

	failed, err := run(l.Command(ctx, printFailedUnits))
	if err != nil {
		return fmt.Errorf("waiting for the boot to finish: %w", err)
	}
	report.say("The boot has finished")
	if failed != "" {
		report.say("Warning: these units failed: %s", failed)
	}
	if _, err := run(l.Command(ctx, checkContainerd)); err != nil {
		return fmt.Errorf("containerd is not running: %w", err)
	}
	return nil
}

// whileQEMURuns calls wait with a context that ends if QEMU does, and adds the logs' last lines to its error.
func (l *Lab) whileQEMURuns(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if poll(ctx, 200*time.Millisecond, func() bool { return !l.Running() }) == nil {
			cancel(errQEMUExited)
		}
	}()
	err := wait(ctx)
	if err == nil {
		return nil
	}
	if cause := context.Cause(ctx); cause != nil && (errors.Is(cause, errQEMUExited) || !errors.Is(err, cause)) {
		err = cause
	}
	return fmt.Errorf("%w%s", err, l.LogTail())
}

// LogTail returns the last lines of the node's console and of QEMU's messages, for a report of a failure.
func (l *Lab) LogTail() string {
	var report strings.Builder
	for _, name := range []string{l.file(consoleLog), l.file(qemuLog)} {
		log, _ := os.ReadFile(l.path(name)) // A log that is missing has nothing to say.
		if text := tail(string(log), tailLines); text != "" {
			fmt.Fprintf(&report, "\n--- %s ends:\n%s", name, text)
		}
	}
	return report.String()
}

// Crash returns the kernel's first report of a fault on the console, or nothing. A node that has booted again has none in its LogTail.
func (l *Lab) Crash() string {
	log, _ := os.ReadFile(l.path(l.file(consoleLog))) // A log that is missing has nothing to say.
	lines := plainLines(string(log))
	first := slices.IndexFunc(lines, kernelFault.MatchString)
	if first < 0 {
		return ""
	}
	return strings.Join(lines[first:min(first+crashLines, len(lines))], "\n")
}

func tail(log string, count int) string {
	lines := plainLines(log)
	return strings.Join(lines[max(len(lines)-count, 0):], "\n")
}

func plainLines(log string) []string {
	return strings.FieldsFunc(escapes.ReplaceAllString(log, ""), func(r rune) bool { return r == '\n' })
}
