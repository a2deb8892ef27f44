package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"fastiov/packages/ctl/internal/chart"
	"fastiov/packages/ctl/internal/trace"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

const podHelp = "POD is a name, NAMESPACE/NAME, or the beginning of a sandbox's id."

type podTimeline struct {
	SandboxID string          `json:"sandbox_id"`
	Name      string          `json:"name"`
	Stages    []timeline.Span `json:"stages"`
}

func (n Node) timelineCommand() *cobra.Command {
	var asTrace bool
	command := &cobra.Command{
		Use: "timeline [POD...]", Short: "Show the stages of the pods' starts",
		Long: "Show the stages of the pods' starts.\n" + podHelp,
		RunE: func(cmd *cobra.Command, args []string) error {
			pods, err := n.findPods(cmd.Context(), args)
			if err != nil {
				return err
			}
			timelines, drawn := []podTimeline{}, []chart.Pod{}
			for _, pod := range pods {
				stages, err := n.Timeline(pod.SandboxID).Read()
				if err != nil {
					return err
				}
				timelines = append(timelines, podTimeline{pod.SandboxID, pod.Name, stages})
				drawn = append(drawn, chart.Pod{Label: printable(cmp.Or(pod.Name, shortID(pod.SandboxID))), Spans: stages})
			}
			if asTrace {
				return trace.Write(cmd.OutOrStdout(), drawn)
			}
			return show(cmd, timelines, chart.Draw(drawn))
		},
	}
	command.Flags().BoolVar(&asTrace, "trace", false, "print a trace that Perfetto opens")
	return command
}

// findPods includes sandboxes that have an attachment and no guest: how far they got is of interest.
func (n Node) findPods(ctx context.Context, wanted []string) ([]nodeapi.Pod, error) {
	node, err := n.describe(ctx)
	if err != nil {
		return nil, err
	}
	pods := node.Pods
	for _, id := range node.Sandboxes {
		if !slices.ContainsFunc(pods, func(pod nodeapi.Pod) bool { return pod.SandboxID == id }) {
			pods = append(pods, nodeapi.Pod{SandboxID: id})
		}
	}
	if len(wanted) == 0 {
		return pods, nil
	}
	var chosen []nodeapi.Pod
	for _, word := range wanted {
		matches := filter(pods, func(pod nodeapi.Pod) bool {
			return word == pod.SandboxID || word == pod.Name || word == pod.Namespace+"/"+pod.Name
		})
		// A name such as "db" is also the beginning of some id.
		if len(matches) == 0 {
			matches = filter(pods, func(pod nodeapi.Pod) bool { return strings.HasPrefix(pod.SandboxID, word) })
		}
		if len(matches) == 0 || word == "" {
			return nil, fmt.Errorf("no pod has the name or id %.140q: `fastiovctl pods` lists them", word)
		}
		chosen = append(chosen, filter(matches, func(pod nodeapi.Pod) bool {
			return !slices.ContainsFunc(chosen, func(other nodeapi.Pod) bool { return other.SandboxID == pod.SandboxID })
		})...)
	}
	return chosen, nil
}

func (n Node) findPod(ctx context.Context, word string) (nodeapi.Pod, error) {
	pods, err := n.findPods(ctx, []string{word})
	if err != nil {
		return nodeapi.Pod{}, err
	}
	if len(pods) > 1 {
		return nodeapi.Pod{}, fmt.Errorf("%d pods match %.140q: give NAMESPACE/NAME or the sandbox's id", len(pods), word)
	}
	return pods[0], nil
}

func filter(pods []nodeapi.Pod, keep func(nodeapi.Pod) bool) []nodeapi.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod nodeapi.Pod) bool { return !keep(pod) })
}
