package pod

import (
	"bytes"
	"log/slog"
)

// mostConsoleLogged keeps a guest from filling the journal.
const mostConsoleLogged = 1 << 20

// consoleLog passes the lines of a guest's console on to the journal.
type consoleLog struct {
	log     *slog.Logger
	partial []byte
	logged  int
}

func (c *consoleLog) Write(text []byte) (int, error) {
	for piece := range bytes.Lines(text) {
		if c.logged >= mostConsoleLogged {
			break
		}
		if c.partial = append(c.partial, piece...); !bytes.HasSuffix(piece, []byte("\n")) && len(c.partial) < longestComplaint {
			continue
		}
		c.log.Info("console", "line", printable(string(bytes.TrimRight(c.partial, "\r\n"))))
		// An empty line costs the journal too.
		const entrySize = 128
		if c.logged, c.partial = c.logged+entrySize+len(c.partial), c.partial[:0]; c.logged >= mostConsoleLogged {
			c.log.Warn("the rest of the console is not logged")
		}
	}
	return len(text), nil
}
