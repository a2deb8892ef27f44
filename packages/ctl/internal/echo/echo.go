// Package echo sends Ethernet frames from one pod to another and back. They need no addresses, and are for no one else.
package echo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"
)

// A frame has its two MACs, one of these marks, the asker's true MAC, a number, and bytes that follow from the number.
var (
	// IEEE 802 keeps this EtherType for experiments.
	question = []byte{0x88, 0xb5, '?'}
	answer   = []byte{0x88, 0xb5, '!'}
)

const (
	markAt, askerAt, numberAt, fillingAt = 12, 15, 21, 29
	frameSize                            = 1400
	// window is how many frames are under way at once.
	window = 16
	// lossTime is how long an answer may take.
	lossTime = 500 * time.Millisecond
)

// Listen opens a socket for all frames of a link. Only such a one sees a frame before a bond takes it from its port.
func Listen(link *net.Interface) (*socket.Conn, error) {
	conn, err := socket.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0, "packet", nil)
	if err != nil {
		return nil, err
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if err := conn.Bind(&unix.SockaddrLinklayer{Protocol: all, Ifindex: link.Index}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Serve answers each question that the NIC delivers, whoever it is addressed to, but for this link's own.
// It leaves a note of each asker, since an answer may be dropped where the question was not.
func Serve(link *net.Interface) error {
	conn, err := Listen(link)
	noted := map[string]bool{}
	for frame := make([]byte, frameSize); err == nil; {
		var length int
		if length, err = conn.Read(frame); length != frameSize || bytes.Equal(frame[askerAt:numberAt], link.HardwareAddr) {
			continue
		}
		if bytes.HasPrefix(frame[markAt:], question) {
			_, err = conn.Write(slices.Concat(frame[askerAt:numberAt], link.HardwareAddr, answer, frame[askerAt:]))
			if asker := net.HardwareAddr(frame[askerAt:numberAt]); err == nil && !noted[asker.String()] {
				noted[asker.String()], err = true, os.WriteFile(notePath(asker), nil, 0o600)
			}
		}
	}
	return err
}

func notePath(asker net.HardwareAddr) string { return "/dev/shm/" + asker.String() }

// Question is what to send.
type Question struct {
	// From is empty for the link's own MAC.
	To, From net.HardwareAddr
	// Patience is how long to try for the first answer, and Duration how long to go on after it.
	Patience, Duration time.Duration
}

// Result counts the answers.
type Result struct {
	Intact, Damaged int
	// MbitPerSecond is the rate of those after the first.
	MbitPerSecond float64
	// HasHeard is set if this pod has ever had a question from the one that it asked.
	HasHeard bool
}

// Ask sends questions.
func Ask(link *net.Interface, q Question) (r Result, _ error) {
	conn, err := Listen(link)
	if err != nil {
		return r, err
	}
	defer func() { _ = conn.Close() }()
	_, unheard := os.Stat(notePath(q.To))
	if r.HasHeard = unheard == nil; len(q.From) == 0 {
		q.From = link.HardwareAddr
	}
	header := slices.Concat([]byte(q.To), q.From, question, link.HardwareAddr)
	for deadline := time.Now().Add(q.Patience); err == nil && r.Intact+r.Damaged == 0 && time.Now().Before(deadline); {
		err = r.round(conn, header, 1)
	}
	began, before := time.Now(), r.Intact
	for err == nil && before > 0 && time.Since(began) < q.Duration {
		err = r.round(conn, header, window)
		r.MbitPerSecond = float64(r.Intact-before) * frameSize * 8 / 1e6 / time.Since(began).Seconds()
	}
	return r, err
}

func (r *Result) round(conn *socket.Conn, header []byte, count int) error {
	for range count {
		number := binary.BigEndian.AppendUint64(nil, rand.Uint64())
		if _, err := conn.Write(slices.Concat(header, number, filling(number))); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
	if err := conn.SetReadDeadline(time.Now().Add(lossTime)); err != nil {
		return err
	}
	for frame := make([]byte, frameSize); count > 0; {
		length, err := conn.Read(frame)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil
		case err != nil:
			return err
		case length < fillingAt || !bytes.HasPrefix(frame[markAt:], answer):
			continue
		case bytes.Equal(frame[fillingAt:length], filling(frame[numberAt:fillingAt])):
			r.Intact++
		default:
			r.Damaged++
		}
		count--
	}
	return nil
}

func filling(number []byte) []byte {
	random, filled := rand.NewPCG(binary.BigEndian.Uint64(number), 0), make([]byte, 0, frameSize)
	for len(filled) < frameSize-fillingAt {
		filled = binary.BigEndian.AppendUint64(filled, random.Uint64())
	}
	return filled[:frameSize-fillingAt]
}
