package command

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/health"
	"fastiov/packages/internal/config"
)

func (n Node) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Check that the node can run pods, and say what to mend if not", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			evidence := health.Evidence{Host: n.Host, ConfigPath: n.ConfigPath, Templates: n.Templates}
			evidence.Config, evidence.ConfigErr = config.InForce(n.ConfigPath, n.LastGoodPath)
			evidence.Node, evidence.DaemonErr = n.describe(cmd.Context())
			checks := evidence.Checks()
			var rows [][]string
			var outcome error
			for _, check := range checks {
				verdict, name := "ok", check.Name
				if !check.OK {
					verdict, outcome = "FAIL", errReported
				}
				for line := range strings.SplitSeq(check.Detail, "\n") {
					rows = append(rows, []string{verdict, name, line})
					verdict, name = "", ""
				}
			}
			if err := show(cmd, checks, table(rows)); err != nil {
				return err
			}
			return outcome
		},
	}
}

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
	group.AddCommand(&cobra.Command{
		Use: "check [FILE]", Short: "Check a node.toml, and print all the settings that it comes to", Args: cobra.MaximumNArgs(1),
		Long: "Check a node.toml, and print all the settings that it comes to. This needs no node.\nFILE is " + n.ConfigPath + " unless given.",
		RunE: func(cmd *cobra.Command, args []string) error {
			path, heading := append(args, n.ConfigPath)[0], "# The file is accepted, and comes to these settings.\n"
			c, err := config.Load(path)
			if len(args) == 0 && errors.Is(err, fs.ErrNotExist) {
				c, err, heading = config.Default(), nil, fmt.Sprintf("# There is no %s. These are the defaults.\n", path)
			}
			if err == nil {
				return show(cmd, configVerdict{path, true, []string{}}, heading+c.String())
			}
			if showErr := show(cmd, configVerdict{path, false, strings.Split(err.Error(), "\n")}, ""); showErr != nil {
				return showErr
			}
			for line := range strings.SplitSeq(err.Error(), "\n") {
				cmd.PrintErrln(printable(line))
			}
			return errReported
		},
	})
	return group
}
