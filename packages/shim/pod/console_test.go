package pod

import (
	"log/slog"
	"strings"
	"testing"
)

func TestTheConsoleIsLoggedByLinesEscapedAndNotForEver(t *testing.T) {
	var journal strings.Builder
	console := &consoleLog{log: slog.New(slog.NewTextHandler(&journal, nil))}
	for _, text := range []string{"one li", "ne\r\n\x1b[2J\n", strings.Repeat("\n", 1<<20), strings.Repeat("a", 1<<20)} {
		_, _ = console.Write([]byte(text))
	}
	got := journal.String()
	if !strings.Contains(got, `line="one line"`) || strings.Contains(got, "\x1b") || len(got) > mostConsoleLogged || !strings.HasSuffix(got, "not logged\"\n") {
		t.Errorf("logged %d bytes, which begin with %.200q", len(got), got)
	}
}
