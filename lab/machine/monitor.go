package machine

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
)

// allowReboots tells QEMU to restart the node when it resets from now on, and no longer to exit.
func (l *Lab) allowReboots(ctx context.Context) error {
	return l.execute(ctx, "set-action", map[string]any{"reboot": "reset"}, nil)
}

// SetLink plugs a PF's cable in, or pulls it out.
func (l *Lab) SetLink(ctx context.Context, pf int, up bool) error {
	return l.execute(ctx, "set_link", map[string]any{"name": l.pfTap(pf), "up": up}, nil)
}

// DropTranslations has TCG drop all the code that it has translated, as it does when it runs out of room.
func (l *Lab) DropTranslations(ctx context.Context) error {
	return l.execute(ctx, "x-drop-translations", map[string]any{}, nil)
}

// TranslationFlushes counts how often TCG has dropped its code.
func (l *Lab) TranslationFlushes(ctx context.Context) (count int, _ error) {
	var statistics struct {
		Text string `json:"human-readable-text"`
	}
	if err := l.execute(ctx, "x-query-jit", map[string]any{}, &statistics); err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(statistics.Text, "TB flush count")
	if _, err := fmt.Sscan(rest, &count); err != nil {
		return 0, fmt.Errorf("reading QEMU's count of flushes: %w", err)
	}
	return count, nil
}

func (l *Lab) execute(ctx context.Context, command string, arguments map[string]any, reply any) error {
	// The checkout's path may be too long for a socket address.
	dir, err := os.Open(l.path(l.file(".")))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), monitorSocket))
	if err != nil {
		return fmt.Errorf("reaching QEMU's monitor: %w", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	for _, message := range []map[string]any{{"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments, "id": "last"}} {
		if err := json.NewEncoder(conn).Encode(message); err != nil {
			return fmt.Errorf("writing to QEMU's monitor: %w", err)
		}
	}
	for messages := json.NewDecoder(conn); ; {
		var message struct {
			ID     string
			Error  *struct{ Desc string }
			Return json.RawMessage
		}
		switch err := messages.Decode(&message); {
		case err != nil:
			return fmt.Errorf("reading from QEMU's monitor: %w", err)
		case message.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, message.Error.Desc)
		case message.ID == "last" && reply == nil:
			return nil
		case message.ID == "last":
			return json.Unmarshal(message.Return, reply)
		}
	}
}
