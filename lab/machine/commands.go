package machine

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// PeerCommand returns a command that runs in the lab's network namespace, where it is the peer at
// 198.18.0.1. Its programs are the build root's, and its working directory is the checkout.
// Down ends it, if nothing else has.
func (l *Lab) PeerCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	qemu, running := l.qemu()
	join := []string{"--target", strconv.Itoa(qemu.pid), "--net", "--mount", "--wd", "--", name}
	cmd := exec.CommandContext(ctx, "nsenter", append(join, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8", "TERM=" + os.Getenv("TERM")}
	if !running {
		cmd.Err = ErrDown
	}
	return cmd
}

// Command returns a command that runs shellCommand as root on the node, passing its standard streams and
// exit status. Status 255 may also mean that the node could not be reached. An empty command is a shell.
func (l *Lab) Command(ctx context.Context, shellCommand string) *exec.Cmd {
	args := []string{"-F", l.file(sshConfig), "--", "node"}
	if shellCommand != "" {
		args = append(args, shellCommand)
	}
	cmd := l.PeerCommand(ctx, "ssh", args...)
	// The shared connection holds a killed client's pipes until the remote command ends.
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// disconnect ends the shared SSH connection. It needs no running QEMU.
func (l *Lab) disconnect(ctx context.Context) {
	if exists(l.path(l.file(sshConfig))) {
		_ = l.tool(ctx, "ssh", "-F", l.file(sshConfig), "-O", "exit", "node").Run() // It fails if there is none.
	}
}
