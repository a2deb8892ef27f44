package command

import (
	"encoding/json"
	"fmt"
	"net"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/echo"
	"fastiov/packages/ctl/internal/selftest"
)

func (n Node) selftestCommand() *cobra.Command {
	return &cobra.Command{
		Use: "selftest [POOL...]", Short: "Prove each PF with pods, and say what its NIC enforces", Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, pools []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			c := n.inForce()
			if err := n.checkNoKubelet(ctx, c); err != nil {
				return err
			}
			results, err := selftest.Node{Config: c, Describe: n.describe, Begin: func(pool string) { cmd.PrintErrln("Testing", pool) }}.Run(ctx, pools)
			if err != nil {
				return err
			}
			rows := [][]string{{"POOL", "CHECK", "VERDICT", "DETAIL"}}
			var outcome error
			for _, r := range results {
				if rows = append(rows, []string{r.Pool, r.Check, string(r.Verdict), r.Detail}); r.Verdict == selftest.Failed {
					outcome = errReported
				}
			}
			if err := show(cmd, results, table(rows)); err != nil {
				return err
			}
			return outcome
		},
	}
}

func echoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "selftest-echo [QUESTION]", Short: "In a pod of the selftest, answer frames or send some", Hidden: true, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			link, err := net.InterfaceByName("eth0")
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return echo.Serve(link)
			}
			var question echo.Question
			if err := json.Unmarshal([]byte(args[0]), &question); err != nil {
				return fmt.Errorf("reading the question: %w", err)
			}
			result, err := echo.Ask(link, question)
			if err != nil {
				return err
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
		},
	}
}
