package vmm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/jail"
)

// firstDescriptor is the number under which a process inherits the first of its files.
const firstDescriptor = 3

const cgroupRoot = "/sys/fs/cgroup"

// Group is the cgroup of one guest's processes. Whoever knows its path can end them all.
type Group struct {
	Path     string
	NUMANode int
}

// GroupPath returns where a sandbox's cgroup goes. The parent is a path, a systemd slice, or empty.
func GroupPath(parent, sandboxID string) (string, error) {
	folder := strings.TrimPrefix(parent, "/")
	if slice, isSlice := strings.CutSuffix(folder, ".slice"); isSlice && !strings.Contains(slice, "/") {
		// a-b.slice lies in a.slice.
		for end := strings.LastIndex(slice, "-"); end > 0; end = strings.LastIndex(slice[:end], "-") {
			folder = filepath.Join(slice[:end]+".slice", folder)
		}
	}
	if folder == "" {
		folder = "fastiov"
	}
	if !filepath.IsLocal(folder) {
		return "", fmt.Errorf("the cgroup parent %q is outside the cgroup tree", parent)
	}
	return filepath.Join(cgroupRoot, folder, "fastiov-"+sandboxID), nil
}

// Create makes the cgroup for a guest of some size, with accounting for each resource that its parent has.
func (g *Group) Create(memoryBytes int64) error {
	// Such a limit would kill QEMU by SIGBUS, at whatever moment it was reached.
	for folder := filepath.Dir(g.Path); folder != "/"; folder = filepath.Dir(folder) {
		text, _ := os.ReadFile(filepath.Join(folder, "hugetlb.2MB.max"))
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit < memoryBytes {
			return fmt.Errorf("%s/hugetlb.2MB.max allows %d MiB of huge pages, and the guest needs %d", folder, limit>>20, memoryBytes>>20)
		}
	}
	if err := os.MkdirAll(g.Path, 0o755); err != nil {
		return err
	}
	enabled, err := os.ReadFile(filepath.Join(g.Path, "cgroup.controllers"))
	for _, controller := range []string{"cpu", "memory", "pids"} {
		if !slices.Contains(strings.Fields(string(enabled)), controller) {
			_ = os.WriteFile(filepath.Join(g.Path, "../cgroup.subtree_control"), []byte("+"+controller), 0)
		}
	}
	// Far more than any guest needs, so that a QEMU that its tenant has taken over can't use up the node's.
	const mostThreads = "1024"
	_ = os.WriteFile(filepath.Join(g.Path, "pids.max"), []byte(mostThreads), 0)
	return err
}

// Process is one of a guest's processes on the host.
type Process struct {
	PID int
	// Exited is closed once the process has ended, and all of its output is read.
	Exited  chan struct{}
	command *exec.Cmd
	output  *Tail
}

// start runs a program in the group and on its NUMA node, with no environment. One that confines itself has no jail.
func (g *Group) start(program string, arguments []string, files []*os.File, confinement *jail.Jail) (*Process, error) {
	cgroup, err := os.Open(g.Path)
	if err != nil {
		return nil, err
	}
	defer cgroup.Close()
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	output := Follow(reader)

	command := exec.Command(program, arguments...)
	command.Env, command.Dir, command.ExtraFiles = []string{}, "/", files
	command.Stdout, command.Stderr = writer, writer
	command.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	err = onNode(g.NUMANode, func() error {
		if confinement != nil {
			command.SysProcAttr.Credential = confinement.Credential()
			if err := confinement.Enter(); err != nil {
				return fmt.Errorf("confining %s: %w", filepath.Base(program), err)
			}
		}
		return command.Start()
	})
	if err != nil {
		return nil, err
	}
	process := &Process{PID: command.Process.Pid, Exited: make(chan struct{}), command: command, output: output}
	go func() {
		// In this order, since the wait would hold the shim's one processor in a system call.
		<-output.Ended
		_ = command.Wait()
		close(process.Exited)
	}()
	return process, nil
}

// Succeeded says whether a process that has Exited did so with status 0.
func (p *Process) Succeeded() bool { return p.command.ProcessState.Success() }

// EndedByItself says whether a process has Exited, and not because it was killed.
func (p *Process) EndedByItself() bool {
	select {
	case <-p.Exited:
		// virtiofsd exits with the negated signal that ended its serving child.
		status := p.command.ProcessState.Sys().(syscall.WaitStatus)
		return status.Signal() != unix.SIGKILL && status.ExitStatus() != 256-int(unix.SIGKILL)
	default:
		return false
	}
}

// Failure describes the end of a process that has Exited, with its last words.
func (p *Process) Failure() error {
	ending := fmt.Sprintf("%s ended with %s", filepath.Base(p.command.Path), p.command.ProcessState)
	if words := p.output.String(); words != "" {
		return fmt.Errorf("%s: %q", ending, words)
	}
	return errors.New(ending)
}

// MoveTo gives all the processes to another group. The memory that they have stays charged to this one.
func (g *Group) MoveTo(other *Group) error {
	pids, err := os.ReadFile(filepath.Join(g.Path, "cgroup.procs"))
	for pid := range bytes.FieldsSeq(pids) {
		err = errors.Join(err, os.WriteFile(filepath.Join(other.Path, "cgroup.procs"), pid, 0))
	}
	return err
}

func (g *Group) kill() error {
	return os.WriteFile(filepath.Join(g.Path, "cgroup.kill"), []byte("1"), 0)
}

// Destroy kills the processes, and returns once they have released their memory and their devices.
// A group that does not exist is no error.
func (g *Group) Destroy(ctx context.Context) error {
	err := g.kill()
	if err == nil {
		err = g.waitEmpty(ctx)
	}
	if err == nil {
		err = os.Remove(g.Path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

func (g *Group) waitEmpty(ctx context.Context) error {
	events, err := os.Open(filepath.Join(g.Path, "cgroup.events"))
	if err != nil {
		return err
	}
	defer events.Close()
	text := make([]byte, 128)
	for ctx.Err() == nil {
		size, err := events.ReadAt(text, 0)
		if !errors.Is(err, io.EOF) {
			return err
		}
		if bytes.Contains(text[:size], []byte("populated 0")) {
			return nil
		}
		const millisecondsBetweenLooksAtContext = 500
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(events.Fd()), Events: unix.POLLPRI}}, millisecondsBetweenLooksAtContext)
	}
	return fmt.Errorf("waiting for the processes of %s to end: %w", g.Path, context.Cause(ctx))
}
