package command

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

func (n Node) networksCommand() *cobra.Command {
	return &cobra.Command{
		Use: "networks", Short: "List the software networks, and their devices", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			networks, err := ask(cmd.Context(), n, nodeapi.ListSoftware, rpc.Empty{})
			if err != nil {
				return err
			}
			rows := [][]string{{"NETWORK", "KIND", "SPARE", "LEASED", "PROBLEM"}}
			for _, network := range networks {
				rows = append(rows, []string{network.Name, network.Kind, strconv.Itoa(network.Spare), strconv.Itoa(len(network.Leased)), cmp.Or(network.Problem, "-")})
			}
			return show(cmd, networks, table(rows))
		},
	}
}
