// The launcher is what containerd runs as the shim. It does the actions that every pod needs, and leaves
// the rest to the shim, whose libraries take too long to load for each pod to load them four times.
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"fastiov/packages/internal/handover"
)

const scheme = "unix://"

func main() {
	var err error
	action := os.Args[len(os.Args)-1]
	switch {
	case action == "start":
		err = start()
	case action == "delete" && clearBundle():
		_, err = os.Stdout.Write(deleteReply(time.Now()))
	default:
		err = syscall.Exec(handover.Program, os.Args, os.Environ())
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "the shim's action %q: %v\n", action, err)
		os.Exit(1)
	}
}

// clearBundle runs in the bundle of the sandbox and of each container, whether their shim quit or was killed.
// It returns false if a guest is left.
func clearBundle() bool {
	if address, err := os.ReadFile(handover.AddressFile); err == nil {
		// A shim that quit has removed it.
		_ = os.Remove(strings.TrimPrefix(string(address), scheme))
	}
	_, err := os.Lstat(handover.GroupLink)
	return errors.Is(err, os.ErrNotExist)
}

func start() error {
	request, err := readRequest(os.Stdin)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(request.socketFolder, 0o700); err != nil {
		return err
	}
	path := request.socketPath()
	socket, err := listen(path)
	if err != nil {
		return fmt.Errorf("listening on %s: %w", path, err)
	}
	address := scheme + path
	if err := spawn(request, socket, address); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	_, err = os.Stdout.Write(startReply(address))
	return err
}

func listen(path string) (int, error) {
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	// The file gets the mode that the socket has when it is bound.
	if err := errors.Join(syscall.Fchmod(socket, 0o600), syscall.Bind(socket, &syscall.SockaddrUnix{Name: path})); err != nil {
		return 0, err
	}
	return socket, syscall.Listen(socket, syscall.SOMAXCONN)
}

func spawn(request request, socket int, address string) error {
	// For cleaning up after a shim that was killed.
	if err := os.WriteFile(handover.AddressFile, []byte(address), 0o600); err != nil {
		return err
	}
	log, err := openLog()
	if err != nil {
		return fmt.Errorf("opening the log: %w", err)
	}
	command := handover.Command
	if strings.HasSuffix(os.Args[0], handover.DedicatedLauncher) {
		command = handover.DedicatedCommand
	} else if handOver(handover.WarmFolder, request, socket, log) {
		return nil
	}
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening %s: %w", os.DevNull, err)
	}
	// The shim mostly waits, so a second processor would only add wake-ups. containerd's large heap is not for it either.
	if err := errors.Join(os.Setenv("GOMAXPROCS", "1"), os.Unsetenv("GOGC"), dieBeforeContainerd()); err != nil {
		return err
	}
	_, err = syscall.ForkExec(handover.Program, []string{handover.Program, command, request.namespace, request.id}, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(log), handover.ListenerDescriptor: uintptr(socket)},
		// The mount namespace is for package share.
		Sys: &syscall.SysProcAttr{Setpgid: true, Cloneflags: syscall.CLONE_NEWNS},
	})
	return err
}

// openLog opens the pipe that containerd copies to its own log. If containerd has died, a plain open would wait for ever.
func openLog() (int, error) {
	log, err := syscall.Open("log", syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	return log, syscall.SetNonblock(log, false)
}

// dieBeforeContainerd raises the OOM score that this process inherited, and that the shim will.
func dieBeforeContainerd() error {
	const file, highest = "/proc/self/oom_score_adj", 1000
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	score, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return os.WriteFile(file, []byte(strconv.Itoa(min(score+1, highest))), 0)
}
