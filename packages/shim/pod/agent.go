package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/rpc"
)

// longestComplaint is how much of the agent's error is passed on, in bytes.
const longestComplaint = 1024

// moment is how long the end of a process may take to be seen.
const moment = 2 * time.Second

// Call asks the agent, within the node's timeout for calls.
func Call[Request, Reply any](ctx context.Context, p *Pod, method rpc.Method[Request, Reply], in Request) (Reply, error) {
	ctx, cancel := p.bound(ctx, p.grant.CallTimeout)
	defer cancel()
	if err := p.AwaitGuest(ctx); err != nil {
		var none Reply
		return none, err
	}
	return call(ctx, p, method, in)
}

// call needs a context that is bound to the pod.
func call[Request, Reply any](ctx context.Context, p *Pod, method rpc.Method[Request, Reply], in Request) (Reply, error) {
	reply, err := method.Call(ctx, p.agent.Dial, in)
	return reply, p.explain(ctx, err)
}

// Wait returns how a process ended. If the guest cannot tell, the pod ends: the process is lost.
func (p *Pod) Wait(id agentapi.ProcessID) (agentapi.Exit, error) {
	if err := p.AwaitGuest(p.life); err != nil {
		return agentapi.Exit{}, err
	}
	exit, err := agentapi.Wait.Call(p.life, p.agent.Dial, id)
	if err != nil && rpc.Code(err) != agentapi.CodeNotFound {
		ctx, cancel := p.bound(p.life, p.grant.CallTimeout)
		defer cancel()
		p.end(p.explain(ctx, err))
		return exit, p.Cause()
	}
	return exit, err
}

// Attach opens one of a process's streams.
func (p *Pod) Attach(ctx context.Context, in agentapi.AttachRequest) (io.ReadWriteCloser, error) {
	return open(ctx, p, agentapi.Attach, in)
}

func open[Request any](ctx context.Context, p *Pod, method rpc.StreamMethod[Request], in Request) (io.ReadWriteCloser, error) {
	ctx, cancel := p.bound(ctx, p.grant.CallTimeout)
	defer cancel()
	conn, err := method.Open(ctx, p.agent.Dial, in)
	if err != nil {
		return nil, p.explain(ctx, err)
	}
	return conn, nil
}

func (p *Pod) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return agentapi.Dial(ctx, p.machine.ContextID, agentapi.Port)
}

// explain makes the agent's own words safe to show, and replaces a broken connection by its cause.
func (p *Pod) explain(ctx context.Context, err error) error {
	// The cause may wrap another call's complaint, which is not this one's.
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if complaint, fromAgent := errors.AsType[*rpc.Error](err); fromAgent {
		return &rpc.Error{Code: complaint.Code, Message: printable(complaint.Message)}
	}
	if err == nil || errors.Is(err, rpc.ErrTooLarge) {
		return err
	}
	// A dying QEMU drops its connections before its end is known.
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(moment):
		return fmt.Errorf("talking to the agent: %s", printable(err.Error()))
	}
}

func isComplaint(err error) bool {
	_, fromAgent := errors.AsType[*rpc.Error](err)
	return fromAgent
}

func printable(text string) string {
	var safe []byte
	for _, r := range text {
		if len(safe) >= longestComplaint {
			return string(safe) + "..."
		}
		if strconv.IsPrint(r) {
			safe = append(safe, string(r)...)
		} else {
			quoted := strconv.QuoteRune(r)
			safe = append(safe, quoted[1:len(quoted)-1]...)
		}
	}
	return string(safe)
}
