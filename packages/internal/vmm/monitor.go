package vmm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

var errMonitorClosed = errors.New("QEMU closed its monitor")

// monitor speaks QMP, one command at a time. A message is at most bufio.MaxScanTokenSize long.
type monitor struct {
	conn     io.ReadWriteCloser
	messages *bufio.Scanner
	greeted  bool
}

type monitorMessage struct {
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
	err := json.NewEncoder(m.conn).Encode(struct {
		Execute   string `json:"execute"`
		Arguments any    `json:"arguments,omitempty"`
	}{command, arguments})
	if err != nil {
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

func (m *monitor) next() (monitorMessage, error) {
	var message monitorMessage
	if m.messages.Scan() {
		return message, json.Unmarshal(m.messages.Bytes(), &message)
	}
	if errors.Is(m.messages.Err(), bufio.ErrTooLong) {
		return message, errors.New("QEMU sent a message of more than 64 KiB")
	}
	return message, errMonitorClosed
}
