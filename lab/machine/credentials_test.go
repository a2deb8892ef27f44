package machine

import (
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestConfigWithoutTimeoutsGetsTheLabsAndKeepsItsLineNumbers(t *testing.T) {
	for _, config := range []string{"", "[memory]\nsize = 1", "# [timeouts]"} {
		got := withTimeouts([]byte(config))
		var parsed struct{ Timeouts struct{ Start, Call string } }
		if err := toml.Unmarshal(got, &parsed); err != nil {
			t.Fatalf("%q became %q: %v", config, got, err)
		}
		if !strings.HasPrefix(string(got), config) || parsed.Timeouts.Start != "10m" || parsed.Timeouts.Call != "5m" {
			t.Errorf("%q became %q", config, got)
		}
	}
}

func TestConfigThatSetsTimeoutsOrIsBrokenReachesTheNodeUnchanged(t *testing.T) {
	for _, config := range []string{"[ timeouts ]\n", `timeouts.start = "1s"`, "[broken"} {
		if got := withTimeouts([]byte(config)); string(got) != config {
			t.Errorf("%q became %q", config, got)
		}
	}
}
