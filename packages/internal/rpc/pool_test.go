package rpc

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
)

// countingPool also returns how many connections it has made, and a channel that gets a value as each one ends.
func countingPool(handler func(context.Context, string) (string, error)) (*Pool, *atomic.Int32, chan bool) {
	server, connections, ended := Server{}, &atomic.Int32{}, make(chan bool, 16)
	shout.Handle(server, handler)
	echo.Handle(server, func(in string) (func(io.ReadWriter), error) {
		return func(conn io.ReadWriter) { _, _ = io.WriteString(conn, in) }, nil
	})
	return NewPool(dialer(func(conn io.ReadWriteCloser) {
		connections.Add(1)
		server.ServeCalls(conn)
		ended <- true
	})), connections, ended
}

func upper(ctx context.Context, in string) (string, error) { return strings.ToUpper(in), ctx.Err() }

func TestCallsInTurnShareAConnectionUntilAStreamTakesIt(t *testing.T) {
	pool, connections, _ := countingPool(upper)
	for _, word := range []string{"one", "two", "three"} {
		if out, err := shout.Call(t.Context(), pool.Dial, word); out != strings.ToUpper(word) || err != nil {
			t.Fatalf("got %q, %v", out, err)
		}
	}
	stream, err := echo.Open(t.Context(), pool.Dial, "bytes")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(stream); string(got) != "bytes" || err != nil || connections.Load() != 1 {
		t.Errorf("got %q and %v, on %d connections", got, err, connections.Load())
	}
}

func TestALateReplyNeverReachesTheNextCall(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	pool, _, _ := countingPool(func(ctx context.Context, in string) (string, error) {
		if in == "slow" {
			giveUp()
			<-ctx.Done()
		}
		return in, nil
	})
	if _, err := shout.Call(ctx, pool.Dial, "slow"); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if out, err := shout.Call(t.Context(), pool.Dial, "next"); out != "next" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAClosedPoolHoldsNoConnection(t *testing.T) {
	pool, _, ended := countingPool(upper)
	for _, then := range []func(){pool.Close, func() {}} {
		if _, err := shout.Call(t.Context(), pool.Dial, ""); err != nil {
			t.Fatal(err)
		}
		then()
		<-ended
	}
}
