package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/exits"
	"fastiov/packages/ctl/internal/introspect"
	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/internal/vmm"
)

// findGuest returns the one pod that a word names, if its guest runs.
func (n Node) findGuest(ctx context.Context, word string) (nodeapi.Pod, error) {
	pod, err := n.findPod(ctx, word)
	if err == nil && pod.VMMPID == 0 {
		err = fmt.Errorf("%.140q has no running guest", word)
	}
	return pod, err
}

type exitRates struct {
	SandboxID string  `json:"sandbox_id"`
	VCPUs     int     `json:"vcpus"`
	Seconds   float64 `json:"seconds"`
	// These are of all the vCPUs together.
	PerSecond  map[string]float64 `json:"per_second"`
	SinceStart map[string]uint64  `json:"since_start"`
}

func (n Node) exitsCommand() *cobra.Command {
	var interval time.Duration
	cmd := &cobra.Command{
		Use: "exits POD", Short: "Show how often a pod's vCPUs leave the guest, and why", Args: cobra.ExactArgs(1),
		Long: "Show how often a pod's vCPUs leave the guest, and why, from KVM's statistics.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			if interval < 10*time.Millisecond || interval > time.Hour {
				return fmt.Errorf("--interval %s is refused; accepted: 10ms to 1h", interval)
			}
			pod, err := n.findGuest(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			rates, err := measureExits(pod, interval)
			if err != nil {
				return err
			}
			rows := [][]string{{"REASON", "PER SECOND", "SINCE START"}}
			for _, reason := range exits.Reasons {
				rows = append(rows, []string{reason.Name, fmt.Sprintf("%.1f", rates.PerSecond[reason.Name]), fmt.Sprint(rates.SinceStart[reason.Name])})
			}
			return show(cmd, rates, table(rows))
		},
	}
	cmd.Flags().DurationVar(&interval, "interval", time.Second, "how long to count")
	return cmd
}

func measureExits(pod nodeapi.Pod, interval time.Duration) (exitRates, error) {
	counters, err := exits.Open(pod.VMMPID)
	if err != nil {
		return exitRates{}, err
	}
	defer counters.Close()
	before, err := counters.Read()
	began := time.Now()
	time.Sleep(interval)
	after, later := counters.Read()
	rates := exitRates{pod.SandboxID, len(counters), time.Since(began).Seconds(), map[string]float64{}, after.Since(nil)}
	for reason, count := range after.Since(before) {
		rates.PerSecond[reason] = float64(count) / rates.Seconds
	}
	return rates, cmp.Or(err, later)
}

type inspection struct {
	SandboxID string               `json:"sandbox_id"`
	Processes []introspect.Process `json:"processes"`
	// Problems say why the list, or its flags, may be incomplete.
	Problems []string `json:"problems"`
}

func (n Node) inspectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "inspect POD", Short: "List a guest's processes from its memory, and flag those that it hides", Args: cobra.ExactArgs(1),
		Long: "List a guest's processes from its memory, and flag those that its own listing leaves out.\n" +
			"The exit status is 1 if it hides one, or if that can't be told.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			pod, err := n.findGuest(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			found, err := n.inspect(cmd.Context(), pod)
			if err != nil {
				return err
			}
			rows := [][]string{{"PID", "PARENT", "NAME", ""}}
			for _, p := range found.Processes {
				name := map[bool]string{true: "[" + p.Name + "]", false: p.Name}[p.Kernel]
				rows = append(rows, []string{strconv.Itoa(p.PID), strconv.Itoa(p.ParentPID), name, map[bool]string{true: "HIDDEN"}[p.Hidden]})
			}
			text := table(rows)
			for _, problem := range found.Problems {
				text += printable(problem) + "\n"
			}
			if err := show(cmd, found, text); err != nil || len(found.Problems) == 0 && !slices.ContainsFunc(found.Processes, isHidden) {
				return err
			}
			return errReported
		},
	}
}

func isHidden(p introspect.Process) bool { return p.Hidden }

func (n Node) inspect(ctx context.Context, pod nodeapi.Pod) (inspection, error) {
	memory, err := vmm.Examine(pod.VMMPID)
	if err != nil {
		return inspection{}, err
	}
	defer memory.Close()
	layout, err := introspect.ParseLayout(memory.Layout)
	if err != nil {
		return inspection{}, err
	}
	// A process that ends under a walk can lead that astray, so one that fails is repeated.
	walk := func() (found []introspect.Process, err error) {
		for range 3 {
			if found, err = layout.Walk(memory); err == nil {
				break
			}
		}
		return found, err
	}
	before, first := walk()
	listing, silence := n.askForProcesses(ctx, pod.SandboxID)
	after, second := walk()
	result := inspection{pod.SandboxID, append([]introspect.Process{}, after...), []string{}}
	if err := cmp.Or(first, second); err != nil {
		result.Problems = append(result.Problems, "the list is incomplete: "+err.Error())
	}
	if silence != nil {
		result.Problems = append(result.Problems, fmt.Sprintf("nothing is flagged, as the guest gave no listing: %.300s", silence))
	} else if len(after) > 0 {
		result.Processes = introspect.Compare(before, listing, after)
	}
	return result, nil
}

func (n Node) askForProcesses(ctx context.Context, sandboxID string) ([]int, error) {
	contextID, err := ask(ctx, n, nodeapi.Locate, sandboxID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, n.inForce().Timeouts.Call, errors.New("it does not answer"))
	defer cancel()
	return agentapi.Processes.Call(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
		return agentapi.Dial(ctx, contextID, agentapi.Port)
	}, rpc.Empty{})
}
