//go:build e2e

// Package e2e tests the booted image, through what a user of a node has. It boots its own lab,
// or uses the one that is up, which must have one PF.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"fastiov/lab/internal/burst"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

// patience bounds every wait. It is no measure of speed.
const patience = 10 * time.Minute

// usual has a small pool, because an emulated node takes long to zero a large one.
var usual = node.Settings{HugePages: "1GiB"}

var (
	lab  *machine.Lab
	host node.Node
	// borrowed is set if the lab was up already, and must be left so.
	borrowed bool
)

func TestMain(m *testing.M) {
	if err := withLab(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withLab(runTests func()) (err error) {
	if lab, err = machine.Open(); err != nil {
		return err
	}
	host = node.Node{Shell: lab}
	if borrowed = lab.Running(); !borrowed {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		options := machine.Options{MemoryBytes: 3 << 30, Progress: os.Stdout, Config: []byte("[memory]\nhuge_pages = \"1GiB\"\n")}
		if err := lab.Up(ctx, options); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lab.Down(context.Background())) }()
	}
	runTests()
	return nil
}

// bounded outlives the test, so that it serves in a cleanup too.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if machine.Unreachable(err) {
		t.Fatalf("%v\n--- the kernel's first fault, if any:\n%s%s", err, lab.Crash(), lab.LogTail())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// sh runs a script on the node, and returns its output.
func sh(t *testing.T, format string, values ...any) string {
	t.Helper()
	output, err := host.Run(bounded(t), fmt.Sprintf(format, values...), nil)
	must(t, err)
	return output
}

// refusal runs a script that must fail, and returns all that it said.
func refusal(t *testing.T, format string, values ...any) string {
	t.Helper()
	return sh(t, "if (%s) 2>&1; then echo 'this should have failed' >&2; false; fi", fmt.Sprintf(format, values...))
}

func number(t *testing.T, format string, values ...any) int {
	t.Helper()
	value, err := strconv.Atoi(sh(t, format, values...))
	must(t, err)
	return value
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// eventually repeats a script until its output has the text.
func eventually(t *testing.T, text, format string, values ...any) string {
	t.Helper()
	for deadline := time.Now().Add(patience / 4); ; time.Sleep(300 * time.Millisecond) {
		output := sh(t, format, values...)
		if strings.Contains(output, text) {
			return output
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for:\n%s\nin:\n%s", text, output)
		}
	}
}

var current = usual

// freshNode gives a test a node with these settings and no pods. Afterwards it removes the test's
// pods, and fails the test unless the node is then as it was before.
func freshNode(t *testing.T, settings node.Settings) {
	t.Helper()
	if settings.HugePages == "" {
		settings.HugePages = usual.HugePages
	}
	if settings != current || borrowed {
		must(t, host.Apply(bounded(t), settings))
		current = settings
	}
	awaitTemplates(t)
	before := sh(t, "%s", node.Census)
	t.Cleanup(func() {
		must(t, host.RemovePods(bounded(t)))
		eventually(t, before, "%s", node.Census)
	})
}

func useNetwork(t *testing.T, keys map[string]any) {
	t.Helper()
	must(t, host.SetNetwork(bounded(t), keys))
	t.Cleanup(func() { must(t, host.SetNetwork(bounded(t), nil)) })
}

// startPods starts pods that must all become ready.
func startPods(t *testing.T, pods, memoryMiB int, script string) []burst.Sample {
	t.Helper()
	samples := tryPods(t, pods, memoryMiB, script)
	must(t, node.Failures(samples))
	return samples
}

func tryPods(t *testing.T, pods, memoryMiB int, script string) []burst.Sample {
	t.Helper()
	samples, err := host.Burst(bounded(t), burst.Request{Pods: pods, MemoryMiB: memoryMiB, Script: script})
	must(t, err)
	return samples
}

func guestOf(t *testing.T, sandboxID string) node.Pod {
	t.Helper()
	pods, err := host.Pods(bounded(t))
	must(t, err)
	for _, pod := range pods {
		if pod.SandboxID == sandboxID {
			return pod
		}
	}
	t.Fatalf("fastiovctl does not list sandbox %s", sandboxID)
	return node.Pod{}
}

func peer(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	output, err := lab.PeerCommand(bounded(t), program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v: %s", program, arguments, err, output)
	}
	return string(output)
}

// lines splits a table into its lines' words.
func lines(table string) (rows [][]string) {
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}
