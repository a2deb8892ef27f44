package rpc

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

type discardOnClose struct{ *strings.Builder }

func (discardOnClose) Close() error { return nil }

func FuzzAnyRequestGetsOneReplyThatIsAnErrorUnlessItWasServed(f *testing.F) {
	for _, text := range []string{`{"method":"Shout","body":"a"}` + "\n", `{"method":"Shout","body":7}` + "\n", `{"method":"\u0000"}` + "\n", "{", "null\n", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		server, served, written := Server{}, false, &strings.Builder{}
		shout.Handle(server, func(context.Context, string) (string, error) {
			served = true
			return "heard", nil
		})
		server.ServeConn(struct {
			io.Reader
			io.WriteCloser
		}{strings.NewReader(text), discardOnClose{written}})
		var answer reply
		if err := json.Unmarshal([]byte(written.String()), &answer); err != nil || (answer.Error == nil) != served || written.Len() > 1024 {
			t.Errorf("served: %t; the reply is %q", served, written)
		}
	})
}
