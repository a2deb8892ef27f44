//go:build e2e

package e2e

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// converse runs an SSH command on a terminal, answers its prompt, and returns all that it printed.
func converse(t *testing.T, ssh *exec.Cmd, prompt, answer string) string {
	t.Helper()
	ssh.Args = slices.Insert(ssh.Args, slices.Index(ssh.Args, "ssh")+1, "-tt")
	keyboard, err := ssh.StdinPipe()
	must(t, err)
	screen, err := ssh.StdoutPipe()
	must(t, err)
	must(t, ssh.Start())

	var text strings.Builder
	for !strings.Contains(text.String(), prompt) {
		if _, err := io.CopyN(&text, screen, 1); err != nil {
			t.Fatalf("no %q in %q: %v", prompt, text.String(), ssh.Wait())
		}
	}
	_, err = io.WriteString(keyboard, answer)
	must(t, err)
	_, err = io.Copy(&text, screen)
	must(t, err)
	must(t, ssh.Wait())
	return text.String()
}
