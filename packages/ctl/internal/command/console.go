package command

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/console"
	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/atomicfile"
)

const (
	// issueFile is what agetty prints above its prompt.
	issueFile       = "/run/issue.d/50-fastiov.issue"
	developmentFile = "/run/fastiov-release/development"
	disklessNote    = "diskless: the node's state is in memory, and a reboot loses it"
)

func (n Node) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "console", Short: "Keep the summary on the consoles up to date", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Reading the boot menu would keep the ESP mounted, and so open to a power cut. Its news come with a boot.
			var departure []string
			if s, err := n.updater(cmd).Status(); err == nil && s.Phase != update.Trial {
				if d, found := s.LastDeparture(); found {
					departure = []string{"at this boot, " + d.Version + " had been given up, because " + d.Reason}
				}
			}
			for shown := ""; ; time.Sleep(20 * time.Second) {
				summary := n.summary(cmd.Context())
				summary.Notes = append(summary.Notes, departure...)
				if text := table(summary.Rows()); text != shown {
					if err := n.showOnConsoles(cmd.Context(), text); err != nil {
						return err
					}
					shown = text
				}
			}
		},
	}
}

func (n Node) summary(ctx context.Context) console.Summary {
	evidence := n.evidence(ctx)
	hostname, _ := os.Hostname()
	s := console.Summary{Version: n.version(), Hostname: hostname, Addresses: console.Addresses(), VFs: evidence.Node.VFs, Checks: evidence.Checks()}
	if _, err := os.Stat(n.System.Root + developmentFile); err == nil {
		s.Notes = append(s.Notes, "a development build: it trusts a key that its build made")
	}
	if install.Diskless(n.System.Root) {
		s.Notes = append(s.Notes, disklessNote)
	}
	return s
}

func (n Node) showOnConsoles(ctx context.Context, text string) error {
	path := n.System.Root + issueFile
	// To agetty, a backslash begins a command.
	text = strings.ReplaceAll(text, `\`, `\\`) + "\n"
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), atomicfile.Write(path, []byte(text))); err != nil {
		return err
	}
	return n.System.Run(ctx, "agetty", "--reload")
}
