package move

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"fastiov/packages/ctl/internal/peers"
	"fastiov/packages/ctl/internal/podstream"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/rpc"
)

// The target answers five times: the manifest fits, the sandbox waits, the guest is loaded, it runs, and it has its VF.
// It lets the guest run only after the source's Commit, and the source never resumes it after that unless the target
// has said that it failed. So no two copies ever run.

// Migrated describes a migration.
type Migrated struct {
	// SandboxID is the one on the target.
	SandboxID string `json:"sandbox_id"`
	Bytes     int64  `json:"bytes"`
	// Stopped is from when the source learnt that the guest had stopped until it learnt that it ran again.
	Stopped time.Duration `json:"stopped_ns"`
}

// patientConn bounds each write, so that a silent peer can't keep a guest stopped.
type patientConn struct {
	net.Conn
	patience time.Duration
	written  int64
}

func (c *patientConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.patience)) // The write reports a closed connection.
	size, err := c.Conn.Write(data)
	c.written += int64(size)
	return size, err
}

// target is the other node, as the source sees it.
type target struct {
	out     *podstream.Writer
	answers chan answer
	// life ends with a refusal, or with the connection.
	life context.Context
}

// refusal is the target's own word that the pod does not run there.
type refusal struct{ error }

func (t target) listen(conn io.Reader, end context.CancelCauseFunc) {
	in, err := podstream.NewReader(conn)
	for err == nil {
		var a answer
		if err = in.Expect(podstream.Answer, &a); err != nil {
			break
		}
		if a.Error != "" {
			end(refusal{fmt.Errorf("the target says: %.2000s", a.Error)})
			return
		}
		select {
		case t.answers <- a:
		case <-t.life.Done():
			return
		}
	}
	if strings.Contains(err.Error(), "bad certificate") {
		err = errors.New("this node's first secret is not among its migration.secrets")
	}
	end(fmt.Errorf("the target: %w", err))
}

// await takes a patience of 0 for none.
func (t target) await(ctx context.Context, patience time.Duration) (answer, error) {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, fmt.Errorf("the target gave no answer in %s", patience))
		defer cancel()
	}
	select {
	case a := <-t.answers:
		return a, nil
	case <-t.life.Done():
		return answer{}, context.Cause(t.life)
	case <-ctx.Done():
		return answer{}, context.Cause(ctx)
	}
}

// Migrate moves a pod to the node at an address. Once the pod may be running there, the end of ctx changes nothing.
// One that is known to run there has a result, even with an error.
func (n Node) Migrate(ctx context.Context, sandboxID, address string, downtime time.Duration) (Migrated, error) {
	security, err := peers.Config(n.Config.Host.Migration.Secrets)
	if err != nil {
		return Migrated{}, err
	}
	d, err := n.begin(ctx, sandboxID)
	defer d.close()
	if err != nil {
		return Migrated{}, err
	}
	secure, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: n.Config.Timeouts.Call}, Config: security}).DialContext(ctx, "tcp", address)
	if err != nil {
		return Migrated{}, fmt.Errorf("reaching the target, which needs migration.listen: %w", err)
	}
	defer secure.Close()
	conn := &patientConn{Conn: secure, patience: n.Config.Timeouts.Call}
	life, end := context.WithCancelCause(context.Background())
	defer end(nil)
	t := target{podstream.NewWriter(conn), make(chan answer), life}
	go t.listen(conn, end)
	context.AfterFunc(life, func() { _ = secure.Close() })
	stopEnding := context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })

	undo, err := n.hold(d.Guest, d.pod, "")
	if err == nil {
		err = d.sendTo(t, downtime)
	}
	if err == nil && !stopEnding() {
		err = context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		_, err = moving.Commit.Call(ctx, d.shim.Dial, rpc.Empty{})
	}
	if err != nil {
		end(err)
		undo()
		return Migrated{}, d.stay(ctx, context.Cause(life))
	}

	running, err := d.commit(ctx, t)
	result := Migrated{running.SandboxID, conn.written, time.Since(d.stopped)}
	if _, refused := errors.AsType[refusal](err); refused {
		undo()
		d.close()
		return Migrated{}, errors.Join(fmt.Errorf("%w\nthe pod goes on here", err), Resume(ctx, sandboxID))
	}
	if err != nil {
		return Migrated{}, fmt.Errorf("%w\nthe pod is stopped here, and may be running on the target: if it is, run `crictl rmp -f %.13[2]s` here, "+
			"and if not, `fastiovctl resume %.13[2]s`", err, sandboxID)
	}
	ended := d.end(ctx)
	_, attached := t.await(ctx, 0)
	if err := errors.Join(attached, ended); err != nil {
		return result, fmt.Errorf("the pod has moved, but %w", err)
	}
	return result, nil
}

// sendTo returns once the target has the whole pod.
func (d *departure) sendTo(t target, downtime time.Duration) error {
	if err := cmp.Or(t.out.WriteJSON(podstream.Manifest, 0, d.manifest), t.out.Flush()); err != nil {
		return err
	}
	fits, err := t.await(t.life, 0)
	if err == nil {
		err = d.sendRoot(t.out, fits.NeedsRoot)
	}
	if err == nil {
		_, err = t.await(t.life, 0)
	}
	if err == nil {
		err = d.sendFiles(t.out)
	}
	if err == nil {
		err = d.sendGuest(t.life, t.out, downtime)
	}
	if err == nil {
		_, err = t.await(t.life, d.Node.Config.Timeouts.Call)
	}
	return err
}

func (d *departure) commit(ctx context.Context, t target) (answer, error) {
	// If this fails, the answer says why.
	_ = cmp.Or(t.out.Write(podstream.Commit, 0), t.out.Flush())
	return t.await(ctx, d.Node.Config.Timeouts.Start)
}

// Serve takes the pods that other nodes send, until its listener is closed. It then lets those that are under way arrive.
// Each has the timeouts that are in force as it comes.
func (n Node) Serve(listener net.Listener, inForce func() config.Config) error {
	security, err := peers.Config(n.Config.Host.Migration.Secrets)
	if err != nil {
		return err
	}
	// Anybody may connect, and each gets a handshake's time.
	const mostCallers = 64
	var callers errgroup.Group
	callers.SetLimit(mostCallers)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return callers.Wait()
		}
		if err != nil {
			return errors.Join(err, callers.Wait())
		}
		callers.Go(func() error {
			if err := n.take(tls.Server(conn, security), inForce); err != nil {
				slog.Warn("an arrival has failed", "from", conn.RemoteAddr(), "error", err)
			}
			return nil
		})
	}
}

// patientReader bounds each read.
type patientReader struct{ *patientConn }

func (r patientReader) Read(to []byte) (int, error) {
	_ = r.SetReadDeadline(time.Now().Add(r.patience)) // The read reports a closed connection.
	return r.patientConn.Read(to)
}

func (n Node) take(secure *tls.Conn, inForce func() config.Config) (err error) {
	defer secure.Close()
	ctx := context.Background()
	const handshakeTime = 10 * time.Second
	greeting, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	if err := secure.HandshakeContext(greeting); err != nil {
		return err
	}
	n.Config.Timeouts = inForce().Timeouts
	conn := &patientConn{Conn: secure, patience: n.Config.Timeouts.Start + n.Config.Timeouts.Call}
	out, a := podstream.NewWriter(conn), &arrival{Node: n}
	say := func(reply answer) error { return cmp.Or(out.WriteJSON(podstream.Answer, 0, reply), out.Flush()) }
	a.in, err = podstream.NewReader(patientReader{conn})
	commitAndRun := func(ctx context.Context) error {
		if err := a.in.Expect(podstream.Commit, nil); err != nil {
			return err
		}
		return a.run(ctx)
	}
	for _, step := range []func(context.Context) error{a.inspect, a.prepare, a.load, commitAndRun, a.attach} {
		if err != nil {
			break
		}
		// A guest that runs needs its VF, whether or not the source still listens.
		if err = step(ctx); err == nil {
			if unheard := say(answer{NeedsRoot: a.needsRoot, SandboxID: a.sandboxID}); !a.hasRun {
				err = unheard
			}
		}
	}
	if err == nil {
		slog.Info("a pod has arrived", "pod", a.ticket.Pod, "sandbox", a.sandboxID, "from", secure.RemoteAddr())
		return a.close(ctx)
	}
	// The source resumes the guest at this word, so one that may have begun to run here must have ended first.
	if a.isCommitted && !a.hasRun {
		if unremoved := a.close(ctx); unremoved != nil {
			return errors.Join(err, unremoved)
		}
	} else {
		defer func() { err = errors.Join(err, a.close(ctx)) }()
	}
	if say(answer{Error: err.Error()}) == nil {
		// To close with input unread would reset the connection, and lose the answer.
		_, _ = io.Copy(io.Discard, patientReader{conn})
	}
	return err
}
