package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/bootmenu"
	"fastiov/packages/ctl/internal/cluster"
	"fastiov/packages/ctl/internal/extension"
	"fastiov/packages/ctl/internal/kubelet"
	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/update"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/cpulist"
)

// The commands of this file are for the units of a node in a cluster.

const (
	// kubeletProblemFile says why kubelet was not started, until it is.
	kubeletProblemFile = "/run/fastiov/kubelet-problem"
	// drainLock is held while the node is taken out of service, or put back.
	drainLock = "/run/fastiov/drain.lock"
)

func (n Node) kubernetesCommand() *cobra.Command {
	group := &cobra.Command{Use: "kubernetes", Hidden: true}
	group.AddCommand(&cobra.Command{
		Use: "run", Short: "Merge kubelet's extension, configure it, and become it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := n.runKubelet(cmd.Context())
			return errors.Join(err, os.WriteFile(n.System.Root+kubeletProblemFile, []byte(err.Error()), 0o600))
		},
	}, &cobra.Command{
		Use: "return", Short: "After an update, uncordon the node and let the next one go", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return n.returnToCluster(cmd) },
	})
	return group
}

func (n Node) extensions() extension.Node {
	return extension.Node{Root: n.System.Root, Config: n.inForce(), Run: n.System.Run}
}

// runKubelet returns only if it fails.
func (n Node) runKubelet(ctx context.Context) error {
	c := n.inForce()
	if !c.Host.Kubernetes.On() {
		return errors.New("node.toml has no [kubernetes]")
	}
	if nodeName() == "fastiov" {
		return errors.New("the node has no name of its own to join under: set node.hostname")
	}
	if err := n.extensions().Merge(ctx, "kubelet", c.Host.Kubernetes.Version); err != nil {
		return err
	}
	node, err := n.describe(ctx)
	if err != nil {
		return err
	}
	memory, err := kubelet.ReadMemory(n.System.Root, node.Memory.TotalBytes)
	if err != nil {
		return err
	}
	dedicated := cpulist.Format(n.isolation().SetAside())
	arguments, err := kubelet.Node{Root: n.System.Root, Config: c, VFs: len(node.VFs), Memory: memory, Dedicated: dedicated}.Prepare()
	if err = errors.Join(err, os.RemoveAll(n.System.Root+kubeletProblemFile)); err != nil {
		return err
	}
	return kubelet.Exec(arguments)
}

// nodeName is the one that kubelet takes.
func nodeName() string {
	name, _ := os.Hostname()
	return strings.ToLower(name)
}

func (n Node) member(cmd *cobra.Command, c config.Config) cluster.Member {
	return cluster.Member{
		Name: nodeName(), Server: c.Host.Kubernetes.Server, Client: cluster.NewClient(c, n.System.Root+kubelet.CertificatePath),
		Pause: 5 * time.Second, Say: n.updater(cmd).Say,
	}
}

func (n Node) lockDrain() (unlock func(), _ error) {
	if err := os.WriteFile(n.System.Root+drainLock, nil, 0o600); err != nil {
		return nil, err
	}
	return lock.Take(n.System.Root+drainLock, nil)
}

// whileDrained calls reboot once it is this node's turn and its pods have gone, if the reboot is still due. Unless that ends
// in a reboot, the unit's end starts fastiov-return.service.
func (n Node) whileDrained(cmd *cobra.Command, due func() bool, reboot func() error) error {
	unlock, err := n.lockDrain()
	if err != nil {
		return err
	}
	defer unlock()
	c := n.inForce()
	member := n.member(cmd, c)
	if taken, err := member.AwaitTurn(cmd.Context(), due); !taken {
		return err
	}
	member.Say("It is this node's turn: draining it")
	limit := c.Host.Kubernetes.DrainLimit()
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), limit, fmt.Errorf("the node was not drained in %s (kubernetes.drain_timeout)", limit))
	defer cancel()
	if err := member.Drain(ctx, due); err != nil || !due() {
		return err
	}
	if err := reboot(); err != nil {
		return err
	}
	// systemd ends this. Until it has begun to shut down, the unit's end would put the node back in service.
	time.Sleep(limit)
	return errors.New("the node has not rebooted")
}

func (n Node) returnToCluster(cmd *cobra.Command) error {
	c := n.inForce()
	if !c.Host.Kubernetes.On() {
		return nil
	}
	member := n.member(cmd, c)
	if err := awaitTrial(n.updater(cmd), member.Pause); err != nil {
		return err
	}
	unlock, err := n.lockDrain()
	if err != nil {
		return err
	}
	defer unlock()
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	return member.Return(cmd.Context(), strings.TrimSpace(string(bootID)))
}

// awaitTrial waits, as a version that fails its trial reboots the node again. Then kubelet never starts, and the node is not ready.
func awaitTrial(u update.Node, pause time.Duration) error {
	for watch := u.Watch(); ; time.Sleep(pause) {
		s, err := watch()
		if errors.Is(err, bootmenu.ErrNone) {
			return nil
		}
		if err != nil || s.Phase != update.Trial {
			return err
		}
	}
}
