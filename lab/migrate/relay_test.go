//go:build cluster

package migrate

import (
	"bytes"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"fastiov/lab/internal/pair"
	"fastiov/lab/machine"
)

// relay stands between two nodes for one migration, and loses the source's commit.
type relay struct {
	address string
	// answers counts the target's turns to speak, the handshake's first.
	answers, carried atomic.Int64
	sawPlainText     atomic.Bool
}

func startRelay(t *testing.T, lab *machine.Lab, target member) *relay {
	var listener net.Listener
	pair.Must(t, lab.AsPeer(func() (err error) { listener, err = net.Listen("tcp", machine.Gateway+":0"); return err }))
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		source, err := listener.Accept()
		var onward net.Conn
		if err == nil {
			defer source.Close()
			err = lab.AsPeer(func() (err error) {
				onward, err = net.DialTimeout("tcp", fmt.Sprint(target.Lab.Address(), ":7450"), time.Minute)
				return err
			})
		}
		if err != nil {
			return
		}
		defer onward.Close()
		// The handshake, the manifest, the sandbox and the loaded guest are each answered before the commit.
		const answersBeforeCommit = 4
		var sourceSpoke atomic.Bool
		go r.carry(source, onward, func() bool {
			if sourceSpoke.Swap(false) {
				r.answers.Add(1)
			}
			return true
		})
		r.carry(onward, source, func() bool { sourceSpoke.Store(true); return r.answers.Load() < answersBeforeCommit })
	}()
	return r
}

func (r *relay) carry(to, from net.Conn, passes func() bool) {
	for buffer := make([]byte, 64<<10); ; {
		size, err := from.Read(buffer)
		if err != nil || !passes() {
			return
		}
		// The guest's memory has its kernel's banner.
		if bytes.Contains(buffer[:size], []byte("Linux version")) || bytes.Contains(buffer[:size], []byte("FastIOV pod")) {
			r.sawPlainText.Store(true)
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return
		}
		r.carried.Add(int64(size))
	}
}
