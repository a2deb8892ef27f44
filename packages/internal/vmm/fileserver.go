package vmm

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const virtiofsd = "/usr/libexec/virtiofsd"

// ServeFiles starts virtiofsd on a folder, and returns the VMM's connection to it. Nobody has to wait
// for it to listen. The socket is briefly in the working directory, whose path may be of any length.
func (g *Group) ServeFiles(folder string, options ...string) (*Process, *os.File, error) {
	address := &net.UnixAddr{Name: "virtiofs.sock"}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	conn, err := net.DialUnix("unix", nil, address)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	listening, err := listener.File()
	if err != nil {
		return nil, nil, err
	}
	defer listening.Close()
	if err := unix.SetNonblock(int(listening.Fd()), false); err != nil {
		return nil, nil, err
	}
	server, err := g.start(virtiofsd, append([]string{
		"--fd=3", "--shared-dir", folder, "--sandbox=namespace", "--modcaps=-mknod",
		"--cache=auto", "--xattr", "--inode-file-handles=never", "--log-level=error",
	}, options...), []*os.File{listening}, nil)
	if err != nil {
		return nil, nil, err
	}
	connected, err := conn.File()
	return server, connected, err
}

// The options of a file server whose guest moves.
const (
	// ConfirmPaths has it look again for each file as the guest stops, which the host may have renamed.
	ConfirmPaths = "--migration-confirm-paths"
	// TolerateLoss has a file that it can't find again fail in the guest, and not the whole arrival.
	TolerateLoss = "--migration-on-error=guest-error"
)

// RemovedFile names a file that the file server has open for its guest and that has no name any more, or returns "".
func (g *Group) RemovedFile(qemuPID int) string {
	pids, _ := os.ReadFile(filepath.Join(g.Path, "cgroup.procs")) // With no processes there are no files.
	for word := range strings.FieldsSeq(string(pids)) {
		pid, _ := strconv.Atoi(word)
		if pid == qemuPID {
			continue
		}
		for _, target := range OpenFiles(pid) {
			var status unix.Stat_t
			name, marked := strings.CutSuffix(target, " (deleted)")
			// A file may really have such a name.
			if marked && !strings.HasPrefix(name, "/memfd:") && unix.Stat("/proc/"+word+"/root"+target, &status) != nil {
				return name
			}
		}
	}
	return ""
}
