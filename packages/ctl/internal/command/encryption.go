package command

import (
	"context"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/encryption"
	"fastiov/packages/ctl/internal/update"
)

func (n Node) encryption() encryption.Node {
	return encryption.Node{Root: n.System.Root, Output: n.Output}
}

func (n Node) encryptionCommand() *cobra.Command {
	node := n.encryption()
	cmd := &cobra.Command{Use: "encryption", Short: "Look after an encrypted state partition"}
	resume := n.encryptionChange("resume", "Seal a suspended partition, if the running version is to stay", func(ctx context.Context) error {
		if state, err := node.State(); state != encryption.Suspended {
			return err
		}
		// The version that a failed trial returns to may have another Secure Boot key.
		if s, err := n.updater(cmd).Status(); err == nil && s.Phase != update.Idle {
			return nil
		}
		return node.Seal(ctx)
	})
	resume.Hidden = true
	cmd.AddCommand(resume, n.encryptionChange("seal", "Have the TPM open it only in a boot like this one", node.Seal))
	cmd.AddCommand(n.encryptionChange("suspend", "Have the next boot open it whatever has changed in the firmware, and seal it again", node.Suspend))
	cmd.AddCommand(&cobra.Command{
		Use: "recovery-key", Short: "Print the key that opens it without the TPM", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, err := node.RecoveryKey()
			if err != nil {
				return err
			}
			return show(cmd, map[string]string{"recovery_key": key}, key+"\n")
		},
	})
	return cmd
}

func (n Node) encryptionChange(use, short string, change func(context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := n.locked(func() error { return change(cmd.Context()) }); err != nil {
				return err
			}
			state, err := n.encryption().State()
			if err != nil {
				return err
			}
			return show(cmd, map[string]encryption.State{"encryption": state}, "The state partition's encryption is "+string(state)+".\n")
		},
	}
}
