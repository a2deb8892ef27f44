package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"fastiov/packages/agent/reaper"
	"fastiov/packages/internal/agentapi"
)

const stateFolder = "/run/crun"

// crun runs the OCI runtime.
type crun struct{ children *reaper.Reaper }

// document is JSON that crun reads from the file that a flag names.
type document struct {
	flag string
	text []byte
}

func bundleOf(name string) string { return filepath.Join("/run/bundles", name) }

func configOf(name string) string { return filepath.Join(bundleOf(name), "config.json") }

// run runs a command that leaves no process behind.
func (c crun) run(input *document, arguments ...string) error {
	scratch, err := os.MkdirTemp("/run", "crun-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	return c.invoke(scratch, [3]*os.File{}, input, arguments)
}

// start does what "crun start" does for a container with no hooks, and spares the pod a program.
// The container waits for a byte on a FIFO, and counts as created while that exists.
func (crun) start(name string) error {
	path := filepath.Join(stateFolder, name, "exec.fifo")
	// With no reader, this fails at once.
	fifo, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("the container is not waiting for its start: %w", err)
	}
	defer syscall.Close(fifo)
	if err = syscall.Unlink(path); err == nil {
		_, err = syscall.Write(fifo, []byte{0})
	}
	return err
}

func (c crun) create(name string, want agentapi.Stdio) (*reaper.Child, *stdio, error) {
	return c.launch(name, want, nil, "create", "--bundle", bundleOf(name))
}

// launch runs a command that leaves a process behind, which PID 1 then inherits.
func (c crun) launch(name string, want agentapi.Stdio, input *document, arguments ...string) (*reaper.Child, *stdio, error) {
	scratch, err := os.MkdirTemp("/run", "crun-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(scratch)
	pidFile := filepath.Join(scratch, "pid")
	arguments = append(arguments, "--pid-file", pidFile)

	var streams *stdio
	start := func(files [3]*os.File, more ...string) error {
		return c.invoke(scratch, files, input, slices.Concat(arguments, more, []string{name}))
	}
	child, err := c.children.Adopt(func() (int, error) {
		var err error
		if want.Terminal {
			socket := filepath.Join(scratch, "console")
			streams, err = withTerminal(socket, want, func() error { return start([3]*os.File{}, "--console-socket", socket) })
		} else {
			streams, err = withPipes(want, func(files [3]*os.File) error { return start(files) })
		}
		if err != nil {
			return 0, err
		}
		pid, err := os.ReadFile(pidFile)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(string(pid)))
	})
	if err != nil && streams != nil {
		streams.close()
	}
	return child, streams, err
}

func (c crun) invoke(scratch string, files [3]*os.File, input *document, arguments []string) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	descriptors := []uintptr{null.Fd(), null.Fd(), null.Fd()}
	for i, file := range files {
		if file != nil {
			descriptors[i] = file.Fd()
		}
	}

	log := filepath.Join(scratch, "log")
	argv := []string{"crun", "--root", stateFolder, "--cgroup-manager", "cgroupfs", "--log", log, arguments[0]}
	if input != nil {
		path := filepath.Join(scratch, "input.json")
		if err := os.WriteFile(path, input.text, 0o600); err != nil {
			return err
		}
		argv = append(argv, input.flag, path)
	}
	child, err := c.children.Adopt(func() (int, error) {
		return syscall.ForkExec("/usr/bin/crun", append(argv, arguments[1:]...), &syscall.ProcAttr{Files: descriptors})
	})
	if err != nil {
		return fmt.Errorf("running crun: %w", err)
	}
	if <-child.Ended; child.Status != 0 {
		return fmt.Errorf("crun %s: %s", arguments[0], complaint(log, child.Status))
	}
	return nil
}

// complaint returns the last line of crun's log, without its time.
func complaint(log string, status uint32) string {
	text, _ := os.ReadFile(log)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	if _, message, found := strings.Cut(lines[len(lines)-1], "Z: "); found {
		return message
	}
	return strings.TrimSpace(fmt.Sprintf("exit status %d %s", status, lines[len(lines)-1]))
}
