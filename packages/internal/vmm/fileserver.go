package vmm

import (
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const virtiofsd = "/usr/libexec/virtiofsd"

// ServeFiles starts virtiofsd on a folder, and returns the VMM's connection to it. Nobody has to wait
// for it to listen. The socket is briefly in the working directory, whose path may be of any length.
func (g *Group) ServeFiles(folder string) (*Process, *os.File, error) {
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
	server, err := g.start(virtiofsd, []string{
		"--fd=3", "--shared-dir", folder, "--sandbox=namespace", "--modcaps=-mknod",
		"--cache=auto", "--xattr", "--inode-file-handles=never", "--log-level=error",
	}, []*os.File{listening}, nil)
	if err != nil {
		return nil, nil, err
	}
	connected, err := conn.File()
	return server, connected, err
}
