package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/socket"

	"fastiov/packages/ctl/internal/echo"
)

// podAddress is in the probe's network. RFC 7600 keeps it from ever being a real host's.
var podAddress = []byte{192, 0, 0, 8}

// An ARP packet begins with its EtherType, and the types and lengths of Ethernet's and IPv4's addresses.
var (
	arpRequest = []byte{0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, 1}
	arpReply   = []byte{0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, 2}
)

// exchange sends the pod an ARP probe from its PF, and waits for the reply. The NIC switches both itself,
// and the host needs no address.
func exchange(ctx context.Context, pfName string, pod net.HardwareAddr) error {
	pf, err := net.InterfaceByName(pfName)
	if err != nil {
		return err
	}
	conn, err := echo.Listen(pf)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	const padding = 18
	request := slices.Concat([]byte(pod), pf.HardwareAddr, arpRequest, pf.HardwareAddr, make([]byte, 4+6), podAddress, make([]byte, padding))
	reply := slices.Concat([]byte(pf.HardwareAddr), pod, arpReply, pod, podAddress)
	for ctx.Err() == nil {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if err := await(conn, reply); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return fmt.Errorf("%s got no reply from %s", pfName, pod)
}

func await(conn *socket.Conn, want []byte) error {
	if err := conn.SetReadDeadline(time.Now().Add(500 * time.Millisecond)); err != nil {
		return err
	}
	for frame := make([]byte, len(want)); ; {
		if length, err := conn.Read(frame); err != nil || bytes.Equal(frame[:length], want) {
			return err
		}
	}
}
