package command

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/bundle"
)

func (n Node) bundleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "support-bundle [FILE]", Short: "Gather what a bug report needs, without passwords or keys", Args: cobra.MaximumNArgs(1),
		Long: "Gather the node's state, settings and logs, without passwords or keys, into a .tar.gz.\n" +
			"FILE must be new. It is in /var/tmp unless given, and - is standard output.",
		RunE: func(cmd *cobra.Command, args []string) error {
			c := n.inForce()
			node := bundle.Node{Root: n.System.Root, Config: c, Output: n.Output}
			path := append(args, "/var/tmp/fastiov-support-"+time.Now().UTC().Format("20060102T150405Z")+".tar.gz")[0]
			if path == "-" {
				return node.Write(cmd.Context(), cmd.OutOrStdout())
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			if err := errors.Join(node.Write(cmd.Context(), file), file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			return show(cmd, map[string]string{"file": path}, path+"\n")
		},
	}
}
