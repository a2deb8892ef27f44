//go:build cluster

package migrate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
)

// interval is between two messages. An emulated pod keeps up with that.
const interval = 20 * time.Millisecond

// flow is numbered messages to a pod's echo, and back.
type flow struct {
	conn           net.Conn
	sent, received atomic.Uint64
	// longestGap and err are the reader's until it ends.
	longestGap time.Duration
	err        error
}

func (f *flow) write(stop <-chan struct{}) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-stop:
			return
		case <-ticks:
			// A failure shows as a message that does not come back.
			_, _ = f.conn.Write(binary.BigEndian.AppendUint64(make([]byte, 0, 8), f.sent.Add(1)))
		}
	}
}

func (f *flow) read(inOrder bool) {
	seen, message := map[uint64]bool{}, make([]byte, 8)
	for last := time.Now(); ; last = time.Now() {
		if _, err := io.ReadFull(f.conn, message); err != nil {
			if !errors.Is(err, net.ErrClosed) {
				f.err = err
			}
			return
		}
		number := binary.BigEndian.Uint64(message)
		if inOrder && number != f.received.Load()+1 {
			f.err = fmt.Errorf("message %d came after %d", number, f.received.Load())
			return
		}
		seen[number], f.longestGap = true, max(f.longestGap, time.Since(last))
		f.received.Store(uint64(len(seen)))
	}
}

// whileTalking fails the test unless one TCP connection to a pod loses no byte during work. It logs the gaps, and UDP's loss.
func whileTalking(t *testing.T, lab *machine.Lab, address string, work func()) {
	t.Helper()
	var tcp, udp flow
	pair.Must(t, lab.AsPeer(func() (err error) {
		if tcp.conn, err = net.DialTimeout("tcp", address+":7", pair.Patience); err == nil {
			udp.conn, err = net.Dial("udp", address+":7")
		}
		return err
	}))
	var writers, readers sync.WaitGroup
	stop := make(chan struct{})
	for _, f := range []*flow{&tcp, &udp} {
		writers.Go(func() { f.write(stop) })
		readers.Go(func() { f.read(f == &tcp) })
	}
	defer func() {
		close(stop)
		writers.Wait()
		for deadline := time.Now().Add(pair.Patience / 8); tcp.received.Load() < tcp.sent.Load() && time.Now().Before(deadline); {
			time.Sleep(interval)
		}
		time.Sleep(10 * interval)
		_, _ = tcp.conn.Close(), udp.conn.Close()
		readers.Wait()
		if tcp.err != nil || udp.err != nil || tcp.received.Load() != tcp.sent.Load() || tcp.sent.Load() == 0 {
			t.Errorf("TCP returned %d messages of %d: %v", tcp.received.Load(), tcp.sent.Load(), errors.Join(tcp.err, udp.err))
		}
		t.Logf("TCP: %d messages, longest gap %s. UDP: %d lost of %d, longest gap %s.", tcp.sent.Load(), tcp.longestGap.Round(time.Millisecond),
			udp.sent.Load()-udp.received.Load(), udp.sent.Load(), udp.longestGap.Round(time.Millisecond))
	}()
	work()
}
