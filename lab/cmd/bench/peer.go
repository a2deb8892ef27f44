package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"fastiov/lab/internal/burst"
	"fastiov/lab/internal/functions"
)

const (
	benchImage  = "localhost/bench:latest"
	storagePort = 18080
	iperfPort   = 15201
)

func (l load) isFunction() bool { return functions.All[l.Workload].Run != nil }

func (l load) isMeter() bool { return meters[l.Workload].line != nil }

// serve gives the node the workloads' image and starts their servers on the peer, if the trials have such workloads.
func (b *bench) serve(ctx context.Context, trials []trial, modelPath string) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	// The lab's peer has the checkout as its working folder too.
	folder := filepath.Join(outputFolder, "inputs")
	var command []string
	switch {
	case slices.ContainsFunc(trials, trial.isFunction):
		command = []string{"busybox", "httpd", "-f", "-h", folder, "-p", netip.AddrPortFrom(b.peer, storagePort).String()}
		b.answers, err = writeInputs(ctx, folder, trials, modelPath)
	case slices.ContainsFunc(trials, trial.isMeter):
		command = []string{"iperf3", "--server", "--bind", b.peer.String(), "--port", strconv.Itoa(iperfPort)}
	default:
		return cancel, nil
	}
	server := b.peerCommand(ctx, command[0], command[1:]...)
	server.Stderr = os.Stderr
	if err == nil {
		err = errors.Join(server.Start(), b.send(ctx, "out/bench-image.tar", importImage))
	}
	return func() {
		cancel()
		_ = server.Wait() // It is killed.
		_ = os.RemoveAll(folder)
	}, err
}

// writeInputs fills a folder with what the trials' functions fetch, and returns the results that they must come to.
func writeInputs(ctx context.Context, folder string, trials []trial, modelPath string) (map[string]string, error) {
	files, err := functions.Generate()
	if err = errors.Join(err, os.MkdirAll(folder, 0o755)); err != nil {
		return nil, err
	}
	answers := map[string]string{}
	for _, t := range trials {
		if !t.isFunction() || answers[t.Workload] != "" {
			continue
		}
		function := functions.All[t.Workload]
		var inputs [][]byte
		for _, name := range function.Inputs {
			if name == functions.ModelFile {
				files[name], err = readModel(ctx, modelPath)
			}
			if err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), files[name], 0o644)); err != nil {
				return nil, err
			}
			inputs = append(inputs, files[name])
		}
		if answers[t.Workload], err = function.Run(inputs); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Workload, err)
		}
	}
	return answers, nil
}

// checkAnswers counts a pod as failed if its function came to another result than here.
func checkAnswers(samples []burst.Sample, answer string) {
	for i, sample := range samples {
		if answer != "" && sample.Error == "" && sample.Line != answer {
			samples[i].Error = fmt.Sprintf("the function's result is %q, and should be %q", sample.Line, answer)
		}
	}
}
