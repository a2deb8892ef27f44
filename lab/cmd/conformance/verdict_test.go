package main

import (
	"io"
	"testing"
)

func TestOnlyAListedSpecMayFailWhereRuncPasses(t *testing.T) {
	const page = "| `on the host` | A guest has its own. |\n"
	control := outcomes{"runs": passed, "runs on the host": passed, "pulls a digest": "failed"}
	for name, c := range map[string]struct {
		control, ours outcomes
		good          bool
	}{
		"as listed":          {control, outcomes{"runs": passed, "runs on the host": "failed"}, true},
		"another is skipped": {control, outcomes{"runs": "skipped", "runs on the host": "failed"}, false},
		"a stale row":        {control, outcomes{"runs": passed, "runs on the host": passed}, false},
		"nothing ran":        {outcomes{"runs": "failed"}, outcomes{"runs": "failed"}, false},
	} {
		if err := judge(io.Discard, c.control, c.ours, page); (err == nil) != c.good {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
