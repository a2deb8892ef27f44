package containers

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// stdio is the agent's end of a process's streams. A terminal serves as both its input and its output.
type stdio struct {
	files    [3]*os.File
	terminal *os.File
	// replays has those of the outputs that are resumable.
	replays [3]*replay
	lock    sync.Mutex
}

// withPipes calls start with the process's end of each pipe.
func withPipes(want agentapi.Stdio, start func([3]*os.File) error) (*stdio, error) {
	ours, theirs := &stdio{}, &stdio{}
	defer theirs.close()
	var err error
	for stream, attached := range want.Attached {
		if attached && err == nil {
			if stream == agentapi.Stdin {
				theirs.files[stream], ours.files[stream], err = os.Pipe()
			} else {
				ours.files[stream], theirs.files[stream], err = os.Pipe()
			}
		}
	}
	if err == nil {
		err = start(theirs.files)
	}
	return ours, err
}

// withTerminal calls start, which must send a terminal's master to the socket.
func withTerminal(socket string, want agentapi.Stdio, start func() error) (*stdio, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if err := start(); err != nil {
		return nil, err
	}
	terminal, err := receiveFile(listener)
	if err != nil {
		return nil, fmt.Errorf("receiving the terminal: %w", err)
	}
	if !want.Attached[agentapi.Stdout] {
		go send(io.Discard, terminal)
	}
	return &stdio{files: [3]*os.File{terminal, terminal}, terminal: terminal}, nil
}

func receiveFile(listener *net.UnixListener) (*os.File, error) {
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 4096), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("crun sent no descriptor")
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(descriptors[0], true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptors[0]), "terminal"), nil
}

func (s *stdio) carrier(in agentapi.AttachRequest) (func(io.ReadWriter), error) {
	stream := in.Stream
	if stream < 0 || stream >= len(s.files) || s.files[stream] == nil {
		return nil, fmt.Errorf("the process has no stream %d", stream)
	}
	file := s.files[stream]
	if stream != agentapi.Stdin && in.Resumable {
		s.lock.Lock()
		defer s.lock.Unlock()
		if s.replays[stream] == nil {
			s.replays[stream] = newReplay(file)
		}
		output := s.replays[stream]
		return func(conn io.ReadWriter) { output.sendFrom(in.From, conn) }, nil
	}
	if stream != agentapi.Stdin {
		return func(conn io.ReadWriter) { send(conn, file) }, nil
	}
	return func(conn io.ReadWriter) {
		_, err := io.Copy(file, conn)
		if s.terminal == nil && (err == nil || !in.Resumable) {
			_ = file.Close()
		}
	}, nil
}

// send copies a process's output, up to the last byte that it wrote before it ended.
func send(to io.Writer, from *os.File) {
	buffer := make([]byte, 16<<10)
	// Hiding the file's own WriteTo keeps the copy to this one buffer.
	if _, err := io.CopyBuffer(to, struct{ io.Reader }{from}, buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// A child may hold the pipe open, and even write on. So take no more than a pipe can hold.
	const largestPipe = 1 << 20
	for left := largestPipe; left > 0; {
		size := 0
		_ = control(from, func(fd int) (err error) {
			size, err = unix.Read(fd, buffer)
			return err
		})
		if size <= 0 {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return
		}
		left -= size
	}
}

// finish tells the streams that their process has ended.
func (s *stdio) finish() {
	for _, file := range s.files {
		if file != nil {
			_ = file.SetDeadline(time.Now())
		}
	}
}

func (s *stdio) close() {
	for _, file := range s.files {
		if file != nil {
			_ = file.Close()
		}
	}
}

func (s *stdio) resize(columns, rows uint16) error {
	if s.terminal == nil {
		return nil
	}
	return control(s.terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: columns, Row: rows})
	})
}

// control uses a file's descriptor. File.Fd would make it blocking, and so break its deadlines.
func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	return errors.Join(raw.Control(func(fd uintptr) { result = use(int(fd)) }), result)
}
