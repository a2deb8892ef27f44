// bench times bursts of pods on a lab node or a real one, and writes out/bench. docs/benchmark.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
)

const outputFolder = "out/bench"

type options struct {
	full         bool
	only, commit string
	model, kata  string
	variants     string
	rounds, pods int
	tuningTrials int
	remote       remote
}

func main() {
	var o options
	flag.BoolVar(&o.full, "full", false, "run every experiment")
	flag.StringVar(&o.only, "only", "", "run this `experiment` alone")
	flag.StringVar(&o.variants, "variants", "", "these `variants`, with commas between them, in place of the experiment's own")
	flag.IntVar(&o.rounds, "rounds", 0, "rounds of each experiment, in place of its own number")
	flag.IntVar(&o.pods, "pods", 0, "pods in each burst, in place of the experiment's own number; its targets then don't apply")
	flag.IntVar(&o.tuningTrials, "tuning-trials", 16, "bursts in the search for each tuned variant's limits")
	flag.StringVar(&o.commit, "commit", "", "the commit to record")
	flag.StringVar(&o.model, "model", "", "a `file` with the weights of microsoft/resnet-50, in place of a download")
	flag.StringVar(&o.kata, "kata", "", "a `folder` with an extension of upstream Kata, to add as the variant kata")
	flag.StringVar(&o.remote.destination, "node", "", "use the real node at this SSH `destination`, which must have no pods")
	flag.StringVar(&o.remote.sshConfig, "ssh-config", "", "with --node: a `file` for ssh -F")
	flag.TextVar(&o.remote.peer, "peer", netip.Addr{}, "with --node: this machine's `address` on the pods' network")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	chosen, err := chooseExperiments(o.full, o.only)
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return fmt.Errorf("%q is no flag: see --help", flag.Arg(0))
	case o.rounds < 0:
		return errors.New("--rounds must be at least 1")
	case o.pods < 0 || o.pods > fullNode.Pods:
		return fmt.Errorf("--pods must be from 1 to %d", fullNode.Pods)
	case o.tuningTrials < 2 || o.tuningTrials > 200:
		return errors.New("--tuning-trials must be from 2 to 200")
	case (o.remote.destination != "") != o.remote.peer.IsValid():
		return errors.New("--node and --peer go together")
	case o.kata != "" && o.remote.destination != "":
		return errors.New("--kata is for the lab, and --node names another node")
	case o.variants != "" && len(chosen) > 1:
		return errors.New("--variants is for one experiment, and --full runs all")
	case o.variants != "":
		if chosen[0], err = chosen[0].withVariants(o.variants); err != nil {
			return err
		}
	}
	open := openLab
	if o.remote.destination != "" {
		open = o.remote.open
	}
	if o.kata != "" {
		open = openWithKata(o.kata)
	}

	report := results{Commit: o.commit, Runs: []summary{}}
	all := []measurement{}
	for _, e := range chosen {
		if o.rounds > 0 {
			e.rounds = o.rounds
		}
		if o.pods > 0 {
			e = e.withPods(o.pods)
		}
		if o.kata != "" {
			e = e.withKata()
		}
		fmt.Printf("\nExperiment %s: %s\n", e.name, e.question)
		bursts, facts, err := e.run(ctx, open, o)
		if err != nil {
			report.Failure = err.Error()
		}
		// Saved after each, and after a failure, as all of them take hours.
		all, report.Machine, report.Runs = append(all, bursts...), cmp.Or(facts, report.Machine), append(report.Runs, summarise(bursts)...)
		if err = errors.Join(err, saveJSON("results.json", report), saveJSON("samples.json", all), drawPlots(e.name, bursts)); err != nil {
			return fmt.Errorf("experiment %s: %w", e.name, err)
		}
	}
	fmt.Printf("\n%s\nThe figures, their samples and the plots are in %s.\n\n", report.table(), outputFolder)
	return report.judge(os.Stdout)
}
