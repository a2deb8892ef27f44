package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

const (
	shout Method[string, string] = "Shout"
	echo  StreamMethod[string]   = "Echo"
)

func dialer(serve func(io.ReadWriteCloser)) Dialer {
	return func(context.Context) (io.ReadWriteCloser, error) {
		client, server := net.Pipe()
		go serve(server)
		return client, nil
	}
}

func serving(handler func(context.Context, string) (string, error)) Dialer {
	server := Server{}
	shout.Handle(server, handler)
	return dialer(server.ServeConn)
}

func TestACallGetsItsReply(t *testing.T) {
	dial := serving(func(_ context.Context, in string) (string, error) { return strings.ToUpper(in), nil })
	if out, err := shout.Call(t.Context(), dial, "two\nlines"); out != "TWO\nLINES" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAWrappedErrorKeepsItsCodeAndItsText(t *testing.T) {
	dial := serving(func(context.Context, string) (string, error) {
		return "", fmt.Errorf("leasing: %w", Errorf("exhausted", "no VF"))
	})
	if _, err := shout.Call(t.Context(), dial, ""); Code(err) != "exhausted" || err.Error() != "leasing: no VF" {
		t.Errorf("got %q, %v", Code(err), err)
	}
}

func TestACallerThatGivesUpCancelsTheHandler(t *testing.T) {
	tired := errors.New("tired of waiting")
	ctx, giveUp := context.WithCancelCause(t.Context())
	cancelled := make(chan struct{})
	dial := serving(func(ctx context.Context, _ string) (string, error) {
		giveUp(tired)
		<-ctx.Done()
		close(cancelled)
		return "", nil
	})
	if _, err := shout.Call(ctx, dial, ""); !errors.Is(err, tired) {
		t.Errorf("got %v", err)
	}
	<-cancelled
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	dial := dialer(func(conn io.ReadWriteCloser) {
		_, err := conn.Read(make([]byte, 1024))
		for err == nil {
			_, err = conn.Write(make([]byte, 1<<16))
		}
	})
	if _, err := shout.Call(t.Context(), dial, ""); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAServerThatDiesInACallIsBlamed(t *testing.T) {
	dial := dialer(func(conn io.ReadWriteCloser) {
		_, _ = conn.Read(make([]byte, 1024))
		_ = conn.Close()
	})
	if _, err := shout.Call(t.Context(), dial, ""); !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(err.Error(), "Shout: the server hung up") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownMethodIsNamed(t *testing.T) {
	if _, err := shout.Call(t.Context(), dialer(Server{}.ServeConn), ""); err == nil || !strings.Contains(err.Error(), `"Shout"`) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamKeepsTheBytesThatArriveWithTheReply(t *testing.T) {
	dial := dialer(func(conn io.ReadWriteCloser) {
		_, _ = conn.Read(make([]byte, 1024))
		_, _ = io.WriteString(conn, `{"body":{}}`+"\nfirst bytes")
		_ = conn.Close()
	})
	stream, err := echo.Open(t.Context(), dial, "")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(stream); string(got) != "first bytes" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
