//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"fastiov/lab/node"
)

func TestTheSelftestSaysWhatTheEmulatedNICEnforcesAndLeavesNothing(t *testing.T) {
	freshNode(t, usual)
	results, err := node.Decode[[]struct{ Check, Verdict string }](bounded(t), host, "fastiovctl selftest --json", nil)
	must(t, err)
	// QEMU's igb ignores the spoof check. The rate limit's verdict depends on the machine's speed.
	expectText(t, fmt.Sprint(results), "[{traffic ok} {deferred map ok} {reset ok} {spoof check not enforced} {vlan enforced} {rate limit ")
	expectText(t, refusal(t, "fastiovctl selftest other"), `there is no pool "other"`)

	must(t, lab.SetLink(bounded(t), 0, false))
	defer func() { must(t, lab.SetLink(bounded(t), 0, true)) }()
	eventually(t, "has no link", "fastiovctl vfs")
	expectText(t, refusal(t, "fastiovctl selftest"), "failed", "has no link")
}
