package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"
)

// Serve answers calls until ctx ends, and then finishes those under way. Later ones, and pods that were queued, wait in
// systemd's socket for the next daemon, so a restart fails no pod's start.
func (d *Daemon) Serve(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	server := d.Server()
	var calls sync.WaitGroup
	defer calls.Wait()
	defer d.starts.Close()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			slog.Error("accepting a call", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		calls.Go(func() {
			// Outside the queue, the longest call waits twice: for a VF, and for its return if the PF refuses the settings.
			defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(3 * d.opts.Config.Timeouts.Call)) })()
			server.ServeConn(conn)
		})
	}
}
