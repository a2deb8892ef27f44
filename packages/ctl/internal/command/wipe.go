package command

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/ctl/internal/wipe"
)

func (n Node) wipeCommand() *cobra.Command {
	var confirmed string
	cmd := &cobra.Command{
		Use: "wipe --confirm HOSTNAME", Short: "Retire the node: end all pods, zero its boot disk, and power off", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			installer := install.Node{Root: n.System.Root, Output: n.Output}
			disks, err := installer.Disks(cmd.Context())
			if err != nil {
				return err
			}
			disk, found := install.BootDisk(disks)
			if !found || !disk.Installed() {
				return errors.New("this machine does not run from a FastIOV disk; a diskless node loses all at power-off")
			}
			if hostname, err := os.Hostname(); err != nil || confirmed != hostname {
				return errors.Join(fmt.Errorf("this would erase %s for good; to go on, give --confirm %s", printable(disk.String()), hostname), err)
			}
			// A node must not be left running with the wipe armed.
			signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE, syscall.SIGTERM)
			if err := wipe.Arm(n.System.Root, disk.Path); err != nil {
				return err
			}
			if err := installer.RemoveBootEntry(cmd.Context(), disk); err != nil {
				cmd.PrintErrln("The firmware keeps its boot entry:", err)
			}
			_ = show(cmd, map[string]string{"disk": disk.Path}, "Wiping "+disk.Path+". The console shows the progress, and the node powers off when it is done.\n")
			if err := n.System.Run(cmd.Context(), "systemctl", "poweroff"); err != nil {
				return errors.Join(err, wipe.Disarm(n.System.Root))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&confirmed, "confirm", "", "the node's host name")
	return cmd
}
