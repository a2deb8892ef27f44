// Package rpc carries one call at a time on a connection: a line of JSON each way, bounded in size.
//
// Closing the connection cancels the call. There is no multiplexing and no generated code, which
// keeps the agent and the CNI plugin small and quick to start.
package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// MaxMessage is the size of the largest request or reply, in bytes.
const MaxMessage = 4 << 20

// ErrTooLarge reports a message over MaxMessage.
var ErrTooLarge = fmt.Errorf("message is larger than %d bytes", MaxMessage)

// Error is a failure that the other side reported. Code lets a caller act on its kind.
type Error struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an error whose code reaches the caller, however it is wrapped.
func Errorf(code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Code returns the code of the Error in err's chain, or "".
func Code(err error) string {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return ""
}

// Empty is the request or reply of a method that has none.
type Empty struct{}

// Method names a call, and ties its request and reply types together for both sides.
type Method[Request, Reply any] string

// Dialer supplies the connection for a call.
type Dialer func(ctx context.Context) (io.ReadWriteCloser, error)

type request struct {
	Method string          `json:"method"`
	Body   json.RawMessage `json:"body"`
}

type reply struct {
	Error *Error          `json:"error,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
}

// Call makes the call and waits for its reply, or for the end of ctx.
func (m Method[Request, Reply]) Call(ctx context.Context, dial Dialer, in Request) (Reply, error) {
	var out Reply
	stream, err := call(ctx, dial, string(m), in, &out)
	if err == nil {
		stream.release()
	}
	return out, err
}

func call(ctx context.Context, dial Dialer, method string, in, out any) (*Stream, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", method, err)
	}
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	stream := newStream(conn)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var answer reply
	if err = stream.send(request{method, body}); err == nil {
		err = stream.receive(&answer)
	}
	switch {
	case !stop():
		err = fmt.Errorf("calling %s: %w", method, context.Cause(ctx))
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("calling %s: the server hung up before it answered, and may have crashed: %w", method, err)
	case err != nil:
		err = fmt.Errorf("calling %s: %w", method, err)
	case answer.Error != nil:
		err = answer.Error
	default:
		if err = json.Unmarshal(answer.Body, out); err == nil {
			return stream, nil
		}
		err = fmt.Errorf("decoding the reply to %s: %w", method, err)
	}
	_ = conn.Close()
	return nil, err
}

// StreamMethod names a call whose connection carries plain bytes after the reply.
type StreamMethod[Request any] string

// Open makes the call, and returns its connection. ctx bounds the opening alone.
func (m StreamMethod[Request]) Open(ctx context.Context, dial Dialer, in Request) (*Stream, error) {
	return call(ctx, dial, string(m), in, &Empty{})
}

// Stream is a connection, with whatever was read from it beyond the last message.
type Stream struct {
	io.WriteCloser
	reader *bufio.Reader
	// spoke is closed when more arrives after a Method's request, or the caller hangs up. It is nil after a StreamMethod.
	spoke chan struct{}
}

func newStream(conn io.ReadWriteCloser) *Stream {
	return &Stream{WriteCloser: conn, reader: bufio.NewReader(conn)}
}

func (s *Stream) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *Stream) send(message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(line) >= MaxMessage {
		return ErrTooLarge
	}
	_, err = s.Write(append(line, '\n'))
	return err
}

func (s *Stream) receive(message any) error {
	var line []byte
	for {
		part, err := s.reader.ReadSlice('\n')
		if len(line)+len(part) > MaxMessage {
			return ErrTooLarge
		}
		line = append(line, part...)
		switch {
		case err == nil:
			return json.Unmarshal(line, message)
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

// Join copies both ways until either side has ended. The caller then closes both.
func Join(a, b io.ReadWriter) {
	ended := make(chan struct{}, 2)
	carry := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		ended <- struct{}{}
	}
	go carry(a, b)
	go carry(b, a)
	<-ended
}
