package vmm

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAGroupStaysInTheCgroupTree(f *testing.F) {
	for _, parent := range []string{"", "/a/b", "a-b-c.slice", "..-a.slice", "a/../..", "/../x", "//etc"} {
		f.Add(parent)
	}
	f.Fuzz(func(t *testing.T, parent string) {
		if path, err := GroupPath(parent, "a"); err == nil && (!strings.HasPrefix(path, cgroupRoot+"/") || filepath.Base(path) != "fastiov-a") {
			t.Errorf("%q gave %q", parent, path)
		}
	})
}

func FuzzACommandSucceedsOnlyIfTheMonitorReturnsSomething(f *testing.F) {
	for _, answer := range []string{`{"return": {}}`, `{"event": "RESET"}`, `{"error": {"desc": "no"}}`, `{"error": 1}`, "null", "\x00", ""} {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		m := monitorThatAnswers(answer)
		defer m.conn.Close()
		// An escape can spell any key.
		if m.execute(t.Context(), "stop", nil, nil) == nil && !strings.Contains(strings.ToLower(answer), "return") && !strings.Contains(answer, `\u`) {
			t.Errorf("%q counts as success", answer)
		}
	})
}
