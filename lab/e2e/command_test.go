//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheLabCommandPassesOnInputOutputAndTheExitStatus(t *testing.T) {
	command := exec.CommandContext(bounded(t), "../../out/bin/lab", "ssh", "--", "tr a-z A-Z;", "exit 7")
	command.Stdin = strings.NewReader("hello")
	output, _ := command.Output()
	expectEqual(t, "output", string(output), "HELLO")
	expectEqual(t, "status", command.ProcessState.ExitCode(), 7)
}
