package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Up boots out/fastiov.raw on a throw-away disk, and returns when the boot has finished, containerd serves
// and the lab's extension is in place. The node outlives ctx and this process, until Down.
// A failed Up stops the node, and leaves its logs in out/lab.
func (l *Lab) Up(ctx context.Context, options Options) error {
	image, err := os.Open(l.path(imageFile))
	if err != nil {
		return fmt.Errorf("%w: run `make lab`", err)
	}
	defer func() { _ = image.Close() }()
	lock, err := l.lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if l.Running() {
		return errors.New("the lab is up already: run `lab down` first")
	}
	if options, err = resolveHere(options); err != nil {
		return err
	}
	if err := l.Down(ctx); err != nil {
		return fmt.Errorf("clearing the last lab away: %w", err)
	}

	report := progress{options.Progress, time.Now()}
	report.say("Booting a node: %d PFs, %d MiB, %s", options.PFs, options.MemoryBytes/mib, l.Accelerator())
	err = l.start(ctx, options, image)
	if err == nil {
		err = l.whileQEMURuns(ctx, func(ctx context.Context) error { return l.prepare(ctx, report) })
	}
	if err != nil {
		return errors.Join(err, l.stop(context.WithoutCancel(ctx)))
	}
	report.say("The node is ready")
	return nil
}

// UpDedicated is Up and a Reboot, after which the cores of the options' node.toml are set aside.
func (l *Lab) UpDedicated(ctx context.Context, options Options) error {
	if err := l.Up(ctx, options); err != nil {
		return err
	}
	return l.Reboot(ctx)
}

// Down cuts the node's power, ends whatever else runs in the lab, and removes out/lab.
// It succeeds if the lab is down already.
func (l *Lab) Down(ctx context.Context) error {
	if err := l.stop(ctx); err != nil {
		return err
	}
	return os.RemoveAll(l.path(l.file(".")))
}

// Reboot restarts the node in good order, and returns when it is ready again. Its disk is kept.
func (l *Lab) Reboot(ctx context.Context) error {
	bootID, err := run(l.Command(ctx, printBootID))
	if err != nil {
		return fmt.Errorf("reaching the node: %w", err)
	}
	return l.whileQEMURuns(ctx, func(ctx context.Context) error {
		if _, err := run(l.Command(ctx, "systemctl reboot")); err != nil && !Unreachable(err) {
			return fmt.Errorf("asking the node to reboot: %w", err)
		}
		l.disconnect(ctx)
		return l.awaitBoot(ctx, bootID, progress{io.Discard, time.Now()})
	})
}

// lock keeps a second Up out until the file is closed. It is on the folder above the node's, which Down removes.
func (l *Lab) lock() (*os.File, error) {
	out, err := os.Open(l.path(l.file("..")))
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(out.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = out.Close()
		return nil, fmt.Errorf("another `lab up` is under way: %w", err)
	}
	return out, nil
}

func resolveHere(options Options) (Options, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return options, err
	}
	available, err := availableMemory(string(meminfo))
	if err != nil {
		return options, err
	}
	return options.resolve(available)
}

// start writes the node's files and launches QEMU.
func (l *Lab) start(ctx context.Context, options Options, image *os.File) error {
	if err := os.Mkdir(l.path(l.file(".")), 0o755); err != nil {
		return err
	}
	credentials, err := l.writeCredentials(ctx, options.Config)
	if err != nil {
		return err
	}
	if _, err := run(l.tool(ctx, "qemu-img", "create", "-q", "-f", "qcow2", l.file(diskFile), diskSize)); err != nil {
		return fmt.Errorf("making the node's disk: %w", err)
	}
	if _, err := run(l.tool(ctx, "cp", firmwareTemplate, l.file(firmwareVars))); err != nil {
		return fmt.Errorf("making the node's EFI variables: %w", err)
	}
	log, err := os.Create(l.path(l.file(qemuLog)))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := l.tool(context.WithoutCancel(ctx), emulator, l.qemuArguments(options, l.Accelerator(), credentials)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{image}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := l.startInNetwork(cmd, options.PFs); err != nil {
		return fmt.Errorf("starting QEMU: %w", err)
	}
	// If it has died already, this records nothing live, and the wait for the boot says why.
	qemu, _ := findProcess(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }()
	if err := l.recordQEMU(qemu); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return nil
}

// prepare takes a node from power-on to ready.
func (l *Lab) prepare(ctx context.Context, report progress) error {
	// Until QEMU runs, the process is still entering the build root, and its namespaces can't be joined.
	if err := poll(ctx, 20*time.Millisecond, func() bool { return exists(l.path(l.file(monitorSocket))) }); err != nil {
		return err
	}
	if err := l.awaitBoot(ctx, "", report); err != nil {
		return err
	}
	if err := l.Push(ctx); err != nil {
		return err
	}
	return l.allowReboots(ctx)
}

func (l *Lab) stop(ctx context.Context) error {
	if qemu, running := l.qemu(); running {
		doomed := []process{qemu}
		if l.first == nil {
			doomed = append(qemu.neighbours(), qemu)
		}
		for _, p := range doomed {
			if err := p.kill(ctx); err != nil {
				return err
			}
		}
	}
	l.disconnect(ctx)
	return nil
}

// Unreachable reports whether ssh itself failed, and not the command that it was given.
func Unreachable(err error) bool {
	var exit *exec.ExitError
	return errors.As(err, &exit) && exit.ExitCode() == 255
}

// progress writes lines that begin with the time since the start.
type progress struct {
	w     io.Writer
	start time.Time
}

func (p progress) say(format string, values ...any) {
	line := strings.ReplaceAll(fmt.Sprintf(format, values...), "\n", ", ")
	_, _ = fmt.Fprintf(p.w, "%4.0f s  %s\n", time.Since(p.start).Seconds(), line)
}
