// Package command is fastiovctl's command line.
package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/services"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/tuned"
)

// Node is where the commands find the node.
type Node struct {
	Dial                                rpc.Dialer
	Host                                device.Host
	Templates                           template.Store
	Tuned                               tuned.File
	Timeline                            func(sandboxID string) timeline.Record
	ConfigPath, LastGoodPath, OSRelease string
	System                              services.System
	Output                              func(ctx context.Context, command ...string) (string, error)
	// Credentials is the folder of the systemd credentials that the command was given, or empty.
	Credentials string
	// SSHConnection is sshd's variable of that name, which begins with the operator's address.
	SSHConnection string
	Stdin         io.Reader
}

// errReported ends a command that has said what is wrong in its output.
var errReported = errors.New("reported")

// Run runs a command line, and returns its exit status.
func (n Node) Run(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "fastiovctl", Short: "Configure and update a FastIOV node, and show its state and what is wrong with it",
		Version: n.version(), SilenceErrors: true, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.PersistentFlags().Bool("json", false, "print JSON")
	root.AddCommand(n.statusCommand(), n.checkCommand(), n.vfsCommand(), n.networksCommand(), n.podsCommand(), n.timelineCommand())
	root.AddCommand(n.configCommand(), n.updateCommand(), n.rollbackCommand(), n.installCommand(), n.consoleCommand())
	root.AddCommand(n.metricsCommand(), n.bundleCommand(), n.wipeCommand(), n.selftestCommand(), n.encryptionCommand(), echoCommand())
	root.AddCommand(n.envCommand(), n.execCommand(), n.usageCommand(), n.kubernetesCommand(), n.mergeKataCommand(), n.tuneCommand())
	root.AddCommand(append(n.moveCommands(), n.exitsCommand(), n.inspectCommand())...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		_, _ = fmt.Fprintln(stderr, "fastiovctl:", err)
	}
	return 1
}

func (n Node) version() string {
	text, _ := os.ReadFile(n.OSRelease)
	for line := range strings.Lines(string(text)) {
		if version, found := strings.CutPrefix(line, "IMAGE_VERSION="); found {
			return strings.Trim(version, "\"'\n")
		}
	}
	return "unknown"
}

// inForce leaves it to `check` to say that node.toml is refused.
func (n Node) inForce() config.Config {
	c, _ := config.InForce(n.ConfigPath, n.LastGoodPath)
	return c
}

// ask calls the daemon, for as long as the node's configuration allows a call.
func ask[Request, Reply any](ctx context.Context, n Node, method rpc.Method[Request, Reply], in Request) (Reply, error) {
	c := n.inForce()
	late := fmt.Errorf("the node daemon gave no answer in %s: see `systemctl status fastiov-pools fastiov-node`", c.Timeouts.Call)
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeouts.Call, late)
	defer cancel()
	out, err := method.Call(ctx, n.Dial, in)
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; run this as root", err)
	} else if _, unreachable := errors.AsType[*os.SyscallError](err); unreachable {
		err = fmt.Errorf("%w; on a FastIOV node, see `systemctl status fastiov-node.socket`", err)
	}
	return out, err
}

func (n Node) describe(ctx context.Context) (nodeapi.Node, error) {
	return ask(ctx, n, nodeapi.Describe, rpc.Empty{})
}

// show prints value if --json was given, and otherwise text.
func show(cmd *cobra.Command, value any, text string) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// table aligns rows in columns.
func table(rows [][]string) string {
	var aligned, text strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(columns, printable(cell)+"\t")
		}
		_, _ = io.WriteString(columns, "\n")
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// printable keeps a pod's name, which its owner chose, from driving the operator's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text)
}

// shortID is as long as the ids that crictl shows.
func shortID(id string) string { return id[:min(len(id), 13)] }
