// Package debugshell joins the operator's terminal to a shell in a guest.
package debugshell

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"fastiov/packages/internal/agentapi"
)

// program is static. It is sent each time, so that the guest's root, which every pod maps, needs no shell.
const program = "/usr/bin/busybox"

// Run returns when the shell has ended. patience bounds the wait for the guest's agent.
func Run(ctx context.Context, contextID uint32, patience time.Duration, input io.Reader, output io.Writer) error {
	shell, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	request := agentapi.ConsoleRequest{ProgramSize: int64(len(shell)), Terminal: "dumb"}
	if file, isFile := input.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		columns, rows, _ := term.GetSize(int(file.Fd()))
		request.Terminal, request.Columns, request.Rows = os.Getenv("TERM"), uint16(columns), uint16(rows)
		usual, err := term.MakeRaw(int(file.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(file.Fd()), usual) }()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	guest, err := agentapi.Console.Open(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
		return agentapi.Dial(ctx, contextID, agentapi.Port)
	}, request)
	if err != nil {
		return err
	}
	defer guest.Close()
	// A terminal has no end of input, so a script's end must be said.
	go func() {
		_, _ = io.Copy(guest, io.MultiReader(bytes.NewReader(shell), input, bytes.NewReader([]byte("\nexit\n"))))
	}()
	_, err = io.Copy(output, guest)
	return err
}
