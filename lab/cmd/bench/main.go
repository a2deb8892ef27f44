// bench boots a lab node, times bursts of pods in each variant, and writes out/bench. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const outputFolder = "out/bench"

func main() {
	rounds := flag.Int("rounds", 3, "bursts of each variant")
	commit := flag.String("commit", "", "the commit to record")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *rounds, *commit)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, commit string) (err error) {
	if rounds < 1 {
		return errors.New("--rounds must be at least 1")
	}
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	if lab.Running() {
		fmt.Println("Using the lab that is up, with the image that it booted")
	} else {
		if err := lab.Up(ctx, machine.Options{Progress: os.Stdout}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lab.Down(context.WithoutCancel(ctx))) }()
	}

	bursts, err := measure(ctx, node.Node{Shell: lab}, rounds)
	if err != nil {
		return err
	}
	report := results{Machine: machineFacts{lab.Accelerator(), runtime.NumCPU()}, Commit: commit}
	for _, variant := range variants {
		report.Runs = append(report.Runs, summarise(variant.name, bursts))
	}
	if err := errors.Join(save("results.json", report), save("samples.json", bursts)); err != nil {
		return err
	}
	fmt.Printf("\n%s\nThe figures and their samples are in %s.\n\n", report.table(), outputFolder)
	return report.judge(os.Stdout)
}
