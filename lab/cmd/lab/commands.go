package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fastiov/lab/machine"
)

func upCommand(lab *machine.Lab) *cobra.Command {
	options := machine.Options{Progress: os.Stderr}
	var memory, config string
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "up",
		Short: "Boot out/fastiov.raw, and return when the node is ready",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			switch {
			case options.PFs < 0:
				return fmt.Errorf("--pfs: a node has 0 to %d PFs, not %d", machine.MaxPFs, options.PFs)
			case options.PFs == 0:
				options.PFs = machine.NoPFs
			}
			if options.MemoryBytes, err = machine.ParseSize(memory); err != nil {
				return fmt.Errorf("--memory: %w", err)
			}
			if config != "" {
				if options.Config, err = os.ReadFile(config); err != nil {
					return fmt.Errorf("--config: %w", err)
				}
			}
			ctx, cancel := context.WithTimeoutCause(command.Context(), timeout,
				fmt.Errorf("the node was not ready after %s; --timeout allows more", timeout))
			defer cancel()
			return lab.Up(ctx, options)
		},
	}
	flags := command.Flags()
	flags.IntVar(&options.PFs, "pfs", 1, fmt.Sprintf("igb NICs, with 7 VFs each: 0 to %d", machine.MaxPFs))
	flags.StringVar(&memory, "memory", fmt.Sprintf("%dG", machine.DefaultMemory>>30), "the node's memory `size`")
	flags.StringVar(&config, "config", "", "a `file` to become the node's /etc/fastiov/node.toml")
	flags.IntVar(&options.NUMANodes, "numa-nodes", 1, "NUMA nodes to split processors, memory and PFs over: 1 or 2")
	flags.DurationVar(&timeout, "timeout", 20*time.Minute, "how long the node may take to get ready")
	return command
}

func sshCommand(lab *machine.Lab) *cobra.Command {
	command := &cobra.Command{
		Use:   "ssh [-- COMMAND]",
		Short: "Run a command, or a shell, as root on the node",
		Long:  "Run a command, or a shell, as root on the node. As with ssh, the words are joined and given to a shell.",
		RunE: func(command *cobra.Command, words []string) error {
			ssh := lab.Command(command.Context(), strings.Join(words, " "))
			ssh.Stdin, ssh.Stdout, ssh.Stderr = os.Stdin, os.Stdout, os.Stderr
			// Asked to end, ssh puts the terminal back as it was.
			ssh.Cancel = func() error { return ssh.Process.Signal(os.Interrupt) }
			err := ssh.Run()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
				return exitStatus(exit.ExitCode())
			}
			return err
		},
	}
	command.Flags().SetInterspersed(false)
	return command
}

func pushCommand(lab *machine.Lab) *cobra.Command {
	return &cobra.Command{
		Use:   "push",
		Short: "Send out/lab-extension to the node again, and merge it over /usr",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return lab.Push(command.Context()) },
	}
}

func downCommand(lab *machine.Lab) *cobra.Command {
	return &cobra.Command{
		Use:   "down",
		Short: "Stop the node, and remove its disk",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return lab.Down(command.Context()) },
	}
}
