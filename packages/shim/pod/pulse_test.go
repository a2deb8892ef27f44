package pod

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAGuestThatIsSilentForTheWholeTimeoutCountsAsHung(t *testing.T) {
	const hang = 2 * time.Minute
	silent := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	answerAfter := func(delay time.Duration) func(net.Conn) {
		return func(conn net.Conn) {
			for err := error(nil); err == nil; _, err = conn.Read(make([]byte, 4096)) {
				time.Sleep(delay)
				_, _ = io.WriteString(conn, `{"body":{}}`+"\n")
			}
		}
	}
	for name, c := range map[string]struct {
		timeout time.Duration
		agent   func(net.Conn)
		hangs   bool
	}{
		"silent":               {hang, silent, true},
		"hangs up":             {hang, func(net.Conn) {}, true},
		"quick":                {hang, answerAfter(0), false},
		"slow":                 {hang, answerAfter(hang - time.Second), false},
		"silent and unwatched": {0, silent, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := podWhoseAgent(t, c.agent)
				p.grant.HangTimeout = c.timeout
				go p.takePulse(bytes.NewBufferString("last\nwords"))
				if time.Sleep(hang); p.Cause() != nil {
					t.Errorf("it ended early: %v", p.Cause())
				}
				time.Sleep(10 * hang)
				if cause := fmt.Sprint(p.Cause()); strings.Contains(cause, `not answered for 2m0s (timeouts.hang); its console ends with "last\nwords"`) != c.hangs {
					t.Errorf("its end is %s", cause)
				}
				p.end(ErrStopped)
				p.agent.Close()
				time.Sleep(hang)
			})
		})
	}
}
