package command

import (
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/internal/config"
)

// lateDisks is how long a controller may take to show its disks after its driver has loaded. Nothing says that it is done.
const lateDisks = 15 * time.Second

func (n Node) installCommand() *cobra.Command {
	var reinstall, encrypt, unattended bool
	cmd := &cobra.Command{
		Use: "install [DISK]", Short: "Install the running version, with this node's configuration, on a disk", Args: cobra.MaximumNArgs(1),
		Long: "Install the running version, with this node's configuration, on a disk.\n" +
			"DISK is a path or a serial number, and all that it holds is erased. Without it, the machine must have one fixed disk, which is blank.",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, refused := config.InForce(n.ConfigPath, n.LastGoodPath)
			installer := install.Node{Root: n.System.Root, Running: n.version(), Output: n.Output, Encrypt: encrypt || c.Host.Install.Encrypt}
			unlock, err := installer.Lock()
			if err != nil {
				return err
			}
			defer unlock()
			if refused != nil {
				refused = fmt.Errorf("%w\nnothing was written, since that file may ask for encryption", refused)
			}
			switch {
			case unattended:
				return n.installUnattended(cmd, installer, c.Host.Install.Disk, refused)
			case refused != nil:
				return refused
			}
			return n.installByHand(cmd, installer, append(args, config.AnyDisk)[0], reinstall)
		},
	}
	cmd.Flags().BoolVar(&reinstall, "reinstall", false, "erase the named disk even if it holds FastIOV OS")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "encrypt the state partition to this machine's TPM, as install.encrypt does")
	cmd.Flags().BoolVar(&unattended, "unattended", false, "do as install.disk of node.toml says, and reboot")
	_ = cmd.Flags().MarkHidden("unattended") // The flag exists.
	addRebootFlag(cmd)
	return cmd
}

// refuseDisk prints a list of disks as text, since their firmware chose their models and serial numbers.
func refuseDisk(cmd *cobra.Command, err error) error {
	return refuse(cmd, map[string][]string{"errors": errorLines(err)}, err)
}

func writeDisk(cmd *cobra.Command, installer install.Node, disk install.Disk) error {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE)
	how := map[bool]string{false: "not encrypted", true: "encrypted"}[installer.Encrypt]
	cmd.PrintErrln(printable(fmt.Sprintf("Installing %s on %s, with its state %s", installer.Running, disk, how)))
	return installer.Write(cmd.Context(), disk)
}

func (n Node) installByHand(cmd *cobra.Command, installer install.Node, name string, reinstall bool) error {
	disks, err := installer.Disks(cmd.Context())
	if err != nil {
		return err
	}
	disk, err := installer.Choose(disks, name)
	if err != nil {
		return refuseDisk(cmd, err)
	}
	if disk.Installed() && (!reinstall || name == config.AnyDisk) {
		return fmt.Errorf("%s holds FastIOV OS already; nothing was written, and `fastiovctl install --reinstall %[1]s` erases it", disk.Path)
	}
	if err := writeDisk(cmd, installer, disk); err != nil {
		return err
	}
	if err := installer.BootNext(cmd.Context(), disk.Path); err != nil {
		return fmt.Errorf("%s is installed, but you must choose it in the firmware's boot menu: %w", disk.Path, err)
	}
	result := map[string]string{"disk": disk.Path, "version": installer.Running}
	return errors.Join(show(cmd, result, "The next boot is from "+disk.Path+", with a new SSH host key.\n"), n.rebootIfAsked(cmd))
}

// installUnattended still hands over to an installed disk while node.toml is refused.
func (n Node) installUnattended(cmd *cobra.Command, installer install.Node, name string, refused error) error {
	if name == "" {
		return errors.New("node.toml does not set install.disk")
	}
	// The disk that comes late may be the installed one.
	time.Sleep(lateDisks)
	disks, err := installer.Disks(cmd.Context())
	if err != nil {
		return err
	}
	disk, err := installer.ChooseUnattended(disks, name)
	switch {
	case errors.Is(err, install.ErrInstalled):
		return nil
	case err != nil:
		return refuseDisk(cmd, err)
	case !disk.Installed() && refused != nil:
		return refused
	case !disk.Installed():
		err = writeDisk(cmd, installer, disk)
	}
	if err == nil {
		err = installer.HandOver(cmd.Context(), disk.Path)
	}
	if err != nil {
		return err
	}
	cmd.PrintErrln("Rebooting from", disk.Path)
	return n.System.Run(cmd.Context(), "systemctl", "reboot")
}
