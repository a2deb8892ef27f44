package command

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/extension"
	"fastiov/packages/ctl/internal/health"
	"fastiov/packages/ctl/internal/install"
	"fastiov/packages/ctl/internal/kubelet"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/kata"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/pcidp"
	"fastiov/packages/internal/room"
	"fastiov/packages/internal/rpc"
)

func (n Node) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Check that the node can run pods, and say what to mend if not", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checks := n.evidence(cmd.Context()).Checks()
			var rows [][]string
			var outcome error
			for _, check := range checks {
				verdict, name := "ok", check.Name
				if !check.OK {
					verdict, outcome = "FAIL", errReported
				}
				for line := range strings.SplitSeq(check.Detail, "\n") {
					rows = append(rows, []string{verdict, name, line})
					verdict, name = "", ""
				}
			}
			if err := show(cmd, checks, table(rows)); err != nil {
				return err
			}
			return outcome
		},
	}
}

func (n Node) evidence(ctx context.Context) health.Evidence {
	evidence := health.Evidence{Host: n.Host, ConfigPath: n.ConfigPath, Templates: n.Templates}
	evidence.Config, evidence.ConfigErr = config.InForce(n.ConfigPath, n.LastGoodPath)
	evidence.HostApplied, evidence.AwaitsURL = n.System.Applied(), n.awaitedURL() != ""
	evidence.PortsErr = n.System.CheckPorts(evidence.Config.Host.Management)
	evidence.StateFull = room.IsShort(n.System.Root + "/")
	evidence.Installed = install.Installed(n.System.Root)
	evidence.Encryption, evidence.EncryptionErr = n.encryption().State()
	evidence.Ecosystem = n.ecosystem(evidence.HostApplied)
	evidence.Node, evidence.DaemonErr = n.describe(ctx)
	if evidence.DaemonErr == nil && len(evidence.Config.SoftwareNetworks) > 0 {
		evidence.Networks, evidence.NetworksErr = ask(ctx, n, nodeapi.ListSoftware, rpc.Empty{})
	}
	return evidence
}

func (n Node) ecosystem(applied config.Host) (e health.Ecosystem) {
	root := n.System.Root
	e.Kata, e.KataErr = kata.Load(root + kata.Folder)
	e.UpstreamMerged = extension.Node{Root: root}.Merged("kata", applied.Kata.Upstream)
	problem, _ := os.ReadFile(root + kubeletProblemFile)
	_, notJoined := os.Stat(root + kubelet.CertificatePath)
	e.KubeletProblem, e.Joined = string(problem), notJoined == nil
	_, e.ResourcesErr = pcidp.Load(root + pcidp.Path)
	return e
}
