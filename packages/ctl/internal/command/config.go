package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/delivery"
	"fastiov/packages/internal/config"
)

const sourceHelp = "SOURCE is a file, a URL, or - for standard input."

type configVerdict struct {
	File   string   `json:"file"`
	OK     bool     `json:"ok"`
	Errors []string `json:"errors"`
}

func (n Node) configCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "config", Short: "Work with node.toml", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(n.configCheckCommand(), n.configApplyCommand(), n.configBootCommand(), n.configFetchCommand())
	return group
}

func (n Node) configCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check [SOURCE]", Short: "Check a node.toml, and print all the settings that it comes to", Args: cobra.MaximumNArgs(1),
		Long: "Check a node.toml, and print all the settings that it comes to, but no password. This needs no node.\n" +
			sourceHelp + " It is " + n.ConfigPath + " unless given.",
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := n.readDocument(cmd.Context(), args)
			if err != nil {
				return refuse(cmd, configVerdict{d.name, false, errorLines(err)}, err)
			}
			heading := "# The file is accepted, and comes to these settings.\n"
			if d.absent {
				heading = fmt.Sprintf("# There is no %s. These are the defaults.\n", d.name)
			}
			return show(cmd, configVerdict{d.name, true, []string{}}, heading+d.config.Redacted().String())
		},
	}
}

// document is a node.toml that a command line names.
type document struct {
	name   string
	text   []byte
	config config.Config
	// absent is set for the node's own file, if it has none.
	absent bool
}

func (n Node) readDocument(ctx context.Context, args []string) (d document, err error) {
	switch d.name = append(args, n.ConfigPath)[0]; {
	case d.name == "-":
		d.name = "standard input"
		d.text, err = config.Read(n.Stdin)
	case strings.Contains(d.name, "://"):
		return n.readURL(ctx, d.name)
	default:
		d.text, err = config.ReadFile(d.name)
	}
	if d.absent = len(args) == 0 && errors.Is(err, fs.ErrNotExist); err == nil || d.absent {
		d.config, err = config.Parse(d.name, d.text)
	}
	return d, err
}

func (n Node) readURL(ctx context.Context, address string) (d document, err error) {
	inForce := n.inForce()
	d.name = config.RedactURL(address)
	if d.text, err = delivery.Fetch(ctx, address, inForce); err == nil {
		d.config, err = config.Parse(d.name, d.text)
	}
	return d, err
}

func errorLines(err error) []string { return strings.Split(err.Error(), "\n") }

// refuse prints verdict for a program, and err for a person.
func refuse(cmd *cobra.Command, verdict any, err error) error {
	if err := show(cmd, verdict, ""); err != nil {
		return err
	}
	for _, line := range errorLines(err) {
		cmd.PrintErrln(printable(line))
	}
	return errReported
}
