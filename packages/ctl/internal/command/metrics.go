package command

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/metrics"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

func (n Node) metricsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve-metrics", Short: "Answer Prometheus at metrics.listen", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c := n.inForce()
			if c.Host.Metrics.Listen == "" {
				return errors.New("node.toml does not set metrics.listen")
			}
			versions := n.updater(cmd).Watch()
			registry := prometheus.NewRegistry()
			registry.MustRegister(metrics.Collector(func() metrics.Snapshot { return n.snapshot(cmd.Context(), versions) }))
			mux := http.NewServeMux()
			mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
			server := http.Server{
				Addr: c.Host.Metrics.Listen, Handler: mux,
				ReadTimeout: 10 * time.Second, WriteTimeout: 3 * c.Timeouts.Call, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
			}
			return server.ListenAndServe()
		},
	}
}

func (n Node) snapshot(ctx context.Context, versions func() (update.Status, error)) metrics.Snapshot {
	evidence := n.evidence(ctx)
	s := metrics.Snapshot{Version: n.version(), Checks: evidence.Checks()}
	if evidence.DaemonErr == nil {
		s.Node = &evidence.Node
		s.Stages, _ = ask(ctx, n, nodeapi.StageTimes, rpc.Empty{})
	}
	if status, err := versions(); err == nil {
		s.Update = &status
	}
	return s
}
