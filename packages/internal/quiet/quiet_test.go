package quiet

import (
	"os/exec"
	"testing"
)

func childsSlack() (string, error) {
	text, err := exec.Command("cat", "/proc/self/timerslack_ns").Output()
	return string(text), err
}

func TestAChildHasLooseTimersUnlessItIsStartedPrecisely(t *testing.T) {
	if err := Children(); err != nil {
		t.Fatal(err)
	}
	if got, err := childsSlack(); got != "1000000\n" {
		t.Errorf("a quiet child: got %q and %v", got, err)
	}
	if got, err := Precisely(childsSlack); got != "50000\n" {
		t.Errorf("a precise child: got %q and %v", got, err)
	}
}
