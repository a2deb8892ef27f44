package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Server maps method names to their handlers. Register them all before the first call is served.
type Server map[string]func(body json.RawMessage, stream *Stream) error

// Handle registers a method's handler. Its context ends when the caller hangs up.
func (m Method[Request, Reply]) Handle(s Server, handler func(context.Context, Request) (Reply, error)) {
	s[string(m)] = func(body json.RawMessage, stream *Stream) error {
		var in Request
		if err := json.Unmarshal(body, &in); err != nil {
			return fmt.Errorf("decoding %s: %w", m, err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		stream.spoke = make(chan struct{})
		go func() {
			_, _ = stream.reader.Peek(1)
			cancel()
			close(stream.spoke)
		}()
		out, err := handler(ctx, in)
		if err != nil {
			return err
		}
		return stream.succeed(out)
	}
}

// Handle registers a handler that accepts the call by returning the function that will use the stream.
func (m StreamMethod[Request]) Handle(s Server, handler func(Request) (func(io.ReadWriter), error)) {
	s[string(m)] = func(body json.RawMessage, stream *Stream) error {
		var in Request
		if err := json.Unmarshal(body, &in); err != nil {
			return fmt.Errorf("decoding %s: %w", m, err)
		}
		use, err := handler(in)
		if err != nil {
			return err
		}
		// If the caller has gone, use learns that from the stream, and still gets to clean up.
		_ = stream.succeed(Empty{})
		use(stream)
		return nil
	}
}

func (s *Stream) succeed(out any) error {
	body, err := json.Marshal(out)
	if err != nil {
		return err
	}
	return s.send(reply{Body: body})
}

// ServeConn answers the one call on conn, and closes it.
func (s Server) ServeConn(conn io.ReadWriteCloser) {
	stream := newStream(conn)
	defer stream.Close()
	s.answer(stream)
}

// ServeCalls answers calls in turn, until one fails or takes conn as its stream, or the caller hangs up. It closes conn.
func (s Server) ServeCalls(conn io.ReadWriteCloser) {
	stream := newStream(conn)
	defer stream.Close()
	for s.answer(stream) && stream.spoke != nil {
		if <-stream.spoke; stream.reader.Buffered() == 0 {
			return
		}
		stream.spoke = nil
	}
}

// answer says whether the call succeeded.
func (s Server) answer(stream *Stream) bool {
	err := s.dispatch(stream)
	if err != nil && !errors.Is(err, io.ErrClosedPipe) {
		_ = stream.send(reply{Error: &Error{Code: Code(err), Message: err.Error()}})
	}
	return err == nil
}

func (s Server) dispatch(stream *Stream) error {
	var in request
	if err := stream.receive(&in); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	handler, known := s[in.Method]
	if !known {
		return fmt.Errorf("unknown method %.64q", in.Method)
	}
	return handler(in.Body, stream)
}
