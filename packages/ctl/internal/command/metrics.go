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
	"fastiov/packages/ctl/internal/usage"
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

func (n Node) usageCommand() *cobra.Command {
	return &cobra.Command{
		Use: "metrics [POD...]", Short: "Print what each pod takes of the host, in Prometheus's format",
		Long: "Print what each pod takes of the host, in Prometheus's format.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			pods, err := n.findPods(cmd.Context(), args)
			if err != nil {
				return err
			}
			used := usage.Of(n.System.Root, pods)
			text, err := metrics.Text(used)
			if err != nil {
				return err
			}
			return show(cmd, used, text)
		},
	}
}

func (n Node) snapshot(ctx context.Context, versions func() (update.Status, error)) metrics.Snapshot {
	evidence := n.evidence(ctx)
	s := metrics.Snapshot{Version: n.version(), Checks: evidence.Checks()}
	if evidence.DaemonErr == nil {
		s.Node = &evidence.Node
		if evidence.Config.Host.Metrics.Pods {
			s.Pods = usage.Of(n.System.Root, evidence.Node.Pods)
		}
		s.Stages, _ = ask(ctx, n, nodeapi.StageTimes, rpc.Empty{})
	}
	if status, err := versions(); err == nil {
		s.Update = &status
	}
	return s
}
