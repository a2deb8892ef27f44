package pod

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

const callTimeout = time.Minute

// podWhoseAgent reads each request, and leaves the rest to answer. It needs synctest's clock.
func podWhoseAgent(t *testing.T, answer func(net.Conn)) *Pod {
	p := &Pod{grant: nodeapi.Grant{CallTimeout: callTimeout}}
	p.life, p.end = context.WithCancelCause(t.Context())
	p.agent = rpc.NewPool(func(context.Context) (io.ReadWriteCloser, error) {
		shim, agent := net.Pipe()
		go func() {
			defer agent.Close()
			_, _ = bufio.NewReader(agent).ReadString('\n')
			answer(agent)
		}()
		return shim, nil
	})
	t.Cleanup(p.agent.Close)
	return p
}

func FuzzWhateverTheAgentAnswersACallEndsInTimeAndItsErrorIsShortAndPrintable(f *testing.F) {
	for _, reply := range []string{
		"", "\n", `{"body":{"cpu.stat":"usage_usec 1"}}` + "\n", `{"body":[]}` + "\n", "\x1b[2J\n", `{"body":`,
		`{"error":{"message":"\u001b]0;title\u0007\nforged"}}` + "\n", `{"error":{"message":"` + strings.Repeat("a", 4*longestComplaint) + `"}}` + "\n",
	} {
		f.Add(reply, true)
		f.Add(reply, false)
	}
	f.Fuzz(func(t *testing.T, reply string, hangsUp bool) {
		synctest.Test(t, func(t *testing.T) {
			p := podWhoseAgent(t, func(conn net.Conn) {
				if _, _ = io.WriteString(conn, reply); !hangsUp {
					_, _ = io.Copy(io.Discard, conn)
				}
			})
			began := time.Now()
			_, err := Call(t.Context(), p, agentapi.Stats, "container")
			if took := time.Since(began); took > callTimeout {
				t.Errorf("the call took %s", took)
			}
			if err == nil && !strings.Contains(reply, "\n") {
				t.Error("half a reply was accepted")
			}
			if err != nil && (len(err.Error()) > longestComplaint+64 || strings.ContainsFunc(err.Error(), func(r rune) bool { return !strconv.IsPrint(r) })) {
				t.Errorf("the error is %q", err)
			}
		})
	})
}

func TestAReplyWithoutEndIsReadOnlyToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := 0
		p := podWhoseAgent(t, func(conn net.Conn) {
			for err := error(nil); err == nil && sent < 4*rpc.MaxMessage; {
				var size int
				size, err = conn.Write(make([]byte, 4096))
				sent += size
			}
		})
		_, err := Call(t.Context(), p, agentapi.Stats, "container")
		if synctest.Wait(); !errors.Is(err, rpc.ErrTooLarge) || sent > rpc.MaxMessage+4096 {
			t.Errorf("got %v after %d bytes", err, sent)
		}
	})
}

func TestAMalformedReportOfAnExitEndsThePod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := podWhoseAgent(t, func(conn net.Conn) { _, _ = io.WriteString(conn, `{"body":{"status":-1}}`+"\n") })
		if _, err := p.Wait(agentapi.ProcessID{Container: "container"}); err == nil || p.Cause() == nil {
			t.Errorf("got %v, and the pod's end is %v", err, p.Cause())
		}
	})
}
