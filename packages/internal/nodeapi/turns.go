package nodeapi

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"fastiov/packages/internal/rpc"
)

// A pod's turn to start lasts from its CNI ADD until its first workload runs, or the shim gives up waiting for one.
const (
	// AwaitTurn returns when a sandbox may start. If no VF could be leased now, it fails at once.
	AwaitTurn rpc.Method[TurnRequest, rpc.Empty] = "AwaitTurn"
	// EndTurn lets the next sandbox start. Release and Leave do so too.
	EndTurn rpc.Method[EndTurnRequest, rpc.Empty] = "EndTurn"
)

// CodeAskAgain comes from a daemon that is stopping. The next one answers on the same socket.
const CodeAskAgain = "ask-again"

// Queue is AwaitTurn that outlasts the daemon: if that stops or dies, it takes up its place with the next.
func Queue(ctx context.Context, dial rpc.Dialer, request TurnRequest) error {
	for {
		_, err := AwaitTurn.Call(ctx, dial, request)
		died := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
		if !died && rpc.Code(err) != CodeAskAgain {
			return err
		}
	}
}

// TurnRequest is the lease that a sandbox is about to ask for.
type TurnRequest struct {
	LeaseRequest
	// Since is when it first asked, on the node's monotonic clock. That gives its place.
	Since time.Duration `json:"since"`
}

// EndTurnRequest names a sandbox whose start is over.
type EndTurnRequest struct {
	SandboxID string `json:"sandbox_id"`
}

// Starts counts the pods that have their turn, and those that wait for it.
type Starts struct {
	Limit   int `json:"limit"`
	Running int `json:"running"`
	Queued  int `json:"queued"`
}
