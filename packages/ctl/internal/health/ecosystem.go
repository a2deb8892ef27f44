package health

import (
	"errors"
	"fmt"
	"strings"

	"fastiov/packages/internal/kata"
)

// Ecosystem is the evidence about Kata's settings, and about the cluster.
type Ecosystem struct {
	Kata           kata.Settings
	KataErr        error
	UpstreamMerged bool
	// KubeletProblem is why kubelet was not started.
	KubeletProblem string
	Joined         bool
	ResourcesErr   error
}

func (e Evidence) kata() Check {
	report := "no configuration of Kata's"
	if files := e.Kata.Files; files != nil {
		report = "read: " + strings.Join(files, ", ")
	}
	const perLine = 4
	for i, name := range e.Kata.Ineffective {
		report += map[bool]string{true: "\nno effect: ", false: ", "}[i%perLine == 0] + name
	}
	err := e.KataErr
	if err != nil {
		err = fmt.Errorf("%w\nno guest starts until that is mended", err)
	}
	if version := e.HostApplied.Kata.Upstream; version != "" && !e.UpstreamMerged {
		err = errors.Join(err, fmt.Errorf("the extension kata %s is not merged: see `journalctl -u fastiov-kata`", version))
	}
	return verdict("kata", report, err)
}

func (e Evidence) kubernetes() Check {
	k := e.HostApplied.Kubernetes
	switch {
	case !k.On():
		return Check{"kubernetes", true, "the node is in no cluster"}
	case e.KubeletProblem != "":
		return Check{"kubernetes", false, "kubelet does not start: " + e.KubeletProblem}
	case !e.Joined:
		return Check{"kubernetes", false, "the node has no certificate from " + k.Server + " yet: see `journalctl -u kubelet`"}
	}
	return verdict("kubernetes", fmt.Sprintf("kubelet %s has joined %s", k.Version, k.Server), e.ResourcesErr)
}
