package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

const haltsInLife = "exits: hlt, in all"

type exits struct {
	PerSecond  map[string]float64 `json:"per_second"`
	SinceStart map[string]float64 `json:"since_start"`
}

func (b bench) measure(ctx context.Context, place string, into figures) (err error) {
	if err := b.WaitIdle(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.RemovePods(ctx)) }()
	address, prefix, sandboxID, err := b.enter(ctx, place)
	if err != nil {
		return err
	}
	there := func(command string) func() (string, error) {
		return func() (string, error) { return b.Run(ctx, prefix+command, nil) }
	}
	number := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	for _, probe := range []struct {
		name string
		run  func() (string, error)
		read func(string) (float64, error)
	}{
		{"timer, us", there("cyclictest --quiet --priority 90 --interval 2000 --loops 2500 --histogram 50000 --default-system"), histogramMedian},
		{"IPI, us", there(burst.Tools + "/steady ipi"), number},
		{"parallel, s", there(burst.Tools + "/steady parallel"), number},
		{"ping, us", func() (string, error) {
			output, err := b.lab.PeerCommand(ctx, "busybox", "ping", "-c", "300", "-i", "0.01", address).Output()
			return string(output), err
		}, pingMedian},
	} {
		before, unread := b.countExits(ctx, sandboxID, "10ms")
		began := time.Now()
		output, err := probe.run()
		after, unreadAfter := b.countExits(ctx, sandboxID, "10ms")
		if err = errors.Join(err, unread, unreadAfter); err != nil {
			return fmt.Errorf("%s: %w", probe.name, err)
		}
		value, err := probe.read(output)
		if err != nil {
			return fmt.Errorf("%s: %w, in %.200q", probe.name, err, output)
		}
		into[probe.name] = append(into[probe.name], value)
		for reason := range after.SinceStart {
			if name, _, _ := strings.Cut(probe.name, ","); reason == "total" || reason == "hlt" {
				name = "exits/s: " + name + ", " + reason
				into[name] = append(into[name], (after.SinceStart[reason]-before.SinceStart[reason])/time.Since(began).Seconds())
			}
		}
	}
	if place == itself {
		return nil
	}
	idle, err := b.countExits(ctx, sandboxID, "5s")
	for name, value := range map[string]float64{
		"exits/s: idle, total": idle.PerSecond["total"], "exits/s: idle, hlt": idle.PerSecond["hlt"], haltsInLife: idle.SinceStart["hlt"],
	} {
		into[name] = append(into[name], value)
	}
	return err
}

// countExits finds none for the node itself.
func (b bench) countExits(ctx context.Context, sandboxID, interval string) (exits, error) {
	if sandboxID == "" {
		return exits{}, nil
	}
	return node.Decode[exits](ctx, b.Node, "fastiovctl exits --json --interval "+interval+" "+sandboxID, nil)
}

var errNoSample = errors.New("there is no sample")

// histogramMedian reads cyclictest's lines of a latency and a count.
func histogramMedian(output string) (float64, error) {
	var samples []float64
	for line := range strings.Lines(output) {
		var latency, count float64
		_, _ = fmt.Sscan(line, &latency, &count) // A comment has none.
		for range int(count) {
			samples = append(samples, latency)
		}
	}
	if samples == nil {
		return 0, errNoSample
	}
	return median(samples), nil
}

var roundTrip = regexp.MustCompile(`time=([0-9.]+) ms`)

func pingMedian(output string) (float64, error) {
	var samples []float64
	for _, match := range roundTrip.FindAllStringSubmatch(output, -1) {
		milliseconds, _ := strconv.ParseFloat(match[1], 64) // The pattern has checked it.
		samples = append(samples, 1000*milliseconds)
	}
	if samples == nil {
		return 0, errNoSample
	}
	return median(samples), nil
}
