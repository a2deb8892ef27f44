package command

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

func (n Node) vfsCommand() *cobra.Command {
	vfs := &cobra.Command{
		Use: "vfs", Short: "List the VFs, and who has each", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := n.describe(cmd.Context())
			if err != nil {
				return err
			}
			rows := [][]string{{"ADDRESS", "STATE", "POOL", "PF", "NUMA", "SANDBOX", "MAC", "VLAN", "REASON"}}
			for _, vf := range node.VFs {
				rows = append(rows, []string{
					vf.Address, string(vf.State), vf.Pool, vf.PF, numberFrom(0, vf.NUMANode),
					cmp.Or(shortID(vf.SandboxID), "-"), cmp.Or(vf.MAC, "-"), numberFrom(1, vf.VLAN), vf.Reason,
				})
			}
			return show(cmd, node.VFs, table(rows))
		},
	}
	vfs.AddCommand(&cobra.Command{
		Use: "release ADDRESS", Short: "End a VF's quarantine", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, ok := spelling.Device(args[0])
			if !ok {
				return fmt.Errorf("%.64q is no PCI address; accepted: one such as 0000:01:10.0, or a mediated device's UUID", args[0])
			}
			request := nodeapi.ReinstateRequest{Address: address}
			if _, err := ask(cmd.Context(), n, nodeapi.Reinstate, request); err != nil {
				return err
			}
			return show(cmd, request, address+" is out of quarantine\n")
		},
	})
	return vfs
}

func (n Node) podsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pods", Short: "List the pods that have a guest", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := n.describe(cmd.Context())
			if err != nil {
				return err
			}
			rows := [][]string{{"SANDBOX", "NAMESPACE", "NAME", "MEMORY", "VCPUS", "NUMA", "SHIM", "VMM", "DEVICES"}}
			for _, pod := range node.Pods {
				rows = append(rows, []string{
					shortID(pod.SandboxID), cmp.Or(pod.Namespace, "-"), cmp.Or(pod.Name, "-"), spelling.FormatSize(pod.MemoryBytes),
					strconv.Itoa(pod.VCPUs), strconv.Itoa(pod.NUMANode), numberFrom(1, pod.ShimPID), numberFrom(1, pod.VMMPID),
					cmp.Or(strings.Join(pod.Devices, ","), "-"),
				})
			}
			return show(cmd, node.Pods, table(rows))
		},
	}
}

// numberFrom writes a number, or "-" for one below least, which stands for none.
func numberFrom(least, number int) string {
	if number < least {
		return "-"
	}
	return strconv.Itoa(number)
}
