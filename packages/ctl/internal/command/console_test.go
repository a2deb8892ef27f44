package command

import (
	"os"
	"strings"
	"testing"
)

func TestTheConsoleNamesEachFailureAndPrintsItAsText(t *testing.T) {
	r := newRig(t)
	r.write(r.System.Root+developmentFile, "")
	r.state.PoolProblems = []string{"pool \\l\x1b[2J is short"}
	if err := r.showOnConsoles(t.Context(), table(r.summary(t.Context()).Rows())); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(r.System.Root + issueFile)
	for _, want := range []string{"FastIOV OS  1.2 on ", "a development build", "eth1: 1 VFs on 0000:01:00.0", `FAIL pools: pool \\l?[2J is short`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	r.expectRan("agetty --reload")
}
