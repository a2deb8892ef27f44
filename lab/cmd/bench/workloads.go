package main

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"

	"fastiov/lab/internal/burst"
	"fastiov/lab/node"
)

// replacements is how often churn replaces each pod.
const replacements = 2

// touchedPercent of a guest is what a workload can have: its kernel and its page cache hold the rest.
const touchedPercent = 85

// meter is a workload that measures a rate. Its command prints lines, of which the first to match holds the figure.
type meter struct {
	// command has the peer's address and port as $1 and $2.
	command, unit string
	line          *regexp.Regexp
}

// milliseconds is the one unit of which less is better.
const milliseconds = "ms"

var iperfLine = regexp.MustCompile(` ([0-9.]+) Mbits/sec +receiver`)

var meters = map[string]meter{
	"iperf3-send":    {"iperf3 --client $1 --port $2 --omit 2 --time 8 --format m", "Mbit/s", iperfLine},
	"iperf3-receive": {"iperf3 --client $1 --port $2 --omit 2 --time 8 --format m --reverse", "Mbit/s", iperfLine},
	"latency":        {"ping -q -c 50 -i 0.2 $1", milliseconds, regexp.MustCompile(`min/avg/max = [0-9.]+/([0-9.]+)/`)},
	// It writes line by line only to a terminal, and its other tests take many minutes.
	"tinymembench": {"script -q -c tinymembench /dev/null", "MB/s", regexp.MustCompile(`^ *C copy +: +([0-9.]+) MB/s`)},
}

// rate returns the figure in a meter's line, or 0.
func (m meter) rate(sample burst.Sample) (rate float64) {
	if match := m.line.FindStringSubmatch(sample.Line); match != nil {
		rate, _ = strconv.ParseFloat(match[1], 64)
	}
	return rate
}

// request returns the burst of a trial, whose pods talk to peer.
func request(t trial, peer netip.Addr) burst.Request {
	request := burst.Request{Pods: t.Pods, MemoryMiB: t.MemoryMiB, Script: node.Ping(peer), Handler: variants[t.Variant].handler}
	if variants[t.Variant].network == noNetwork {
		request.Script = "echo ready"
	}
	if t.Pages == churn {
		request.Replacements = replacements
	}
	switch meter, isMeter := meters[t.Workload]; {
	case t.Workload == "touch":
		request.SecondLine = true
		request.Script += fmt.Sprintf(" && dd if=/dev/zero of=/dev/null bs=%dM count=1 status=none && echo full", t.MemoryMiB*touchedPercent/100)
	case isMeter:
		request.SecondLine, request.Image = true, benchImage
		request.Script += fmt.Sprintf(" && set -- %s %d && %s | grep -m 1 -E %s", peer, iperfPort, meter.command, node.Quote(meter.line.String()))
	case t.isFunction():
		request.SecondLine, request.Image = true, benchImage
		request.Script = fmt.Sprintf("/bin/function %s http://%s", t.Workload, netip.AddrPortFrom(peer, storagePort))
	}
	return request
}
