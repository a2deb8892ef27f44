// Package jail shuts a thread in, and with it each process that the thread starts.
//
// Go can run no code between fork and exec, and a helper program would cost each pod another exec.
// So the starting thread enters the jail itself, and is thrown away.
package jail

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Jail is all that a process can reach, besides the descriptors that it inherits.
type Jail struct {
	// User is its user and group. No other process may have it.
	User uint32
	// Folder is shown read-only, under its own path.
	Folder string
	// Devices are the paths of the character devices that it may open, besides /dev/null.
	Devices []string
	// Links are symbolic links, by their paths. Their targets need not exist.
	Links map[string]string
	// Network is the path of a network namespace to join. If it is empty, one is made.
	Network string
	// OwnCores keeps all other processes off the sibling threads of a core that it runs on.
	OwnCores bool
}

// Credential must be given to the process. The thread stays root, since it has to put the process in a cgroup.
func (j *Jail) Credential() *syscall.Credential {
	return &syscall.Credential{Uid: j.User, Gid: j.User}
}

// Enter can't be undone. The thread must be locked, and must not be the process's first.
func (j *Jail) Enter() error {
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"leaving the host's namespaces", j.enterNamespaces},
		{"making its root", j.enterRoot},
		{"keeping others off its cores", j.takeCores},
		{"dropping its privileges", dropPrivileges},
		{"filtering its system calls", filterCalls},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

func (j *Jail) enterNamespaces() error {
	const own = unix.CLONE_FS | unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	if j.Network == "" {
		return unix.Unshare(own | unix.CLONE_NEWNET)
	}
	network, err := os.Open(j.Network)
	if err != nil {
		return err
	}
	defer network.Close()
	return errors.Join(unix.Setns(int(network.Fd()), unix.CLONE_NEWNET), unix.Unshare(own))
}

func (j *Jail) takeCores() error {
	if !j.OwnCores {
		return nil
	}
	err := unix.Prctl(unix.PR_SCHED_CORE, unix.PR_SCHED_CORE_CREATE, 0, unix.PR_SCHED_CORE_SCOPE_THREAD, 0)
	// No core has a second thread.
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

// dropPrivileges leaves no way back to the capabilities that the change of user takes.
func dropPrivileges() error {
	for capability := uintptr(0); ; capability++ {
		switch err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); {
		case errors.Is(err, unix.EINVAL):
			return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		case err != nil:
			return err
		}
	}
}
