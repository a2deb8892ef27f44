// Command lab boots the image as a nested node, and runs commands on it. See docs/lab.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"fastiov/lab/machine"
)

// exitStatus is the status of a command on the node, which has said for itself what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	err := run()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	root := &cobra.Command{
		Use:               "lab",
		Short:             "Run FastIOV OS as a nested node with emulated SR-IOV NICs",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	for _, command := range []*cobra.Command{upCommand(lab), sshCommand(lab), pushCommand(lab), downCommand(lab)} {
		command.PreRunE = func(*cobra.Command, []string) error { return becomeRoot() }
		root.AddCommand(command)
	}
	return root.ExecuteContext(ctx)
}
