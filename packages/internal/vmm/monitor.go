package vmm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

var errMonitorClosed = errors.New("QEMU closed its monitor")

// monitor speaks QMP, one command at a time. A message is at most bufio.MaxScanTokenSize long.
type monitor struct {
	conn     io.ReadWriteCloser
	messages *bufio.Scanner
	greeted  bool
	// replies and migrated are set by follow. The second has a value after a migration has changed its state.
	replies  chan monitorMessage
	migrated chan struct{}
}

type monitorMessage struct {
	Event  string          `json:"event"`
	Return json.RawMessage `json:"return"`
	Error  *struct {
		Description string `json:"desc"`
	} `json:"error"`
}

func newMonitor(conn io.ReadWriteCloser) *monitor {
	return &monitor{conn: conn, messages: bufio.NewScanner(conn)}
}

// execute runs a command, and decodes its reply unless that is nil.
// If ctx ends first, the monitor is closed: its next reply would be this one's.
func (m *monitor) execute(ctx context.Context, command string, arguments, reply any) error {
	defer context.AfterFunc(ctx, func() { _ = m.conn.Close() })()
	if !m.greeted {
		if _, err := m.next(); err != nil {
			return err
		}
		m.greeted = true
	}
	if m.send(command, arguments) != nil {
		return errMonitorClosed
	}
	for {
		switch message, err := m.next(); {
		case err != nil:
			return err
		case message.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, message.Error.Description)
		case message.Return != nil && reply != nil:
			return json.Unmarshal(message.Return, reply)
		case message.Return != nil:
			return nil
		}
	}
}

// withFile is the arguments of a command that takes a descriptor.
type withFile struct {
	arguments any
	file      *os.File
}

func (m *monitor) send(command string, arguments any) error {
	passed, hasFile := arguments.(withFile)
	if hasFile {
		arguments = passed.arguments
	}
	line, err := json.Marshal(struct {
		Execute   string `json:"execute"`
		Arguments any    `json:"arguments,omitempty"`
	}{command, arguments})
	if err != nil {
		return err
	}
	line = append(line, '\n')
	socket, isSocket := m.conn.(syscall.Conn)
	if !hasFile || !isSocket {
		_, err = m.conn.Write(line)
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	// The socket is empty, so it takes the whole line at once.
	closed := raw.Control(func(fd uintptr) {
		err = syscall.Sendmsg(int(fd), line, syscall.UnixRights(int(passed.file.Fd())), nil, 0)
	})
	return errors.Join(closed, err)
}

// follow reads QEMU's events from now on, also between commands.
func (m *monitor) follow() {
	m.replies, m.migrated = make(chan monitorMessage, 1), make(chan struct{}, 1)
	go func() {
		defer close(m.replies)
		for message, err := m.read(); err == nil; message, err = m.read() {
			if message.Event == "" {
				m.replies <- message
			} else if message.Event == "MIGRATION" && len(m.migrated) == 0 {
				m.migrated <- struct{}{}
			}
		}
	}()
}

func (m *monitor) next() (monitorMessage, error) {
	if m.replies == nil {
		return m.read()
	}
	if message, open := <-m.replies; open {
		return message, nil
	}
	return monitorMessage{}, errMonitorClosed
}

func (m *monitor) read() (monitorMessage, error) {
	var message monitorMessage
	if m.messages.Scan() {
		return message, json.Unmarshal(m.messages.Bytes(), &message)
	}
	if errors.Is(m.messages.Err(), bufio.ErrTooLong) {
		return message, errors.New("QEMU sent a message of more than 64 KiB")
	}
	return message, errMonitorClosed
}
