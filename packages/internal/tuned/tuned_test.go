package tuned

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func TestStoredLimitsComeBackUntilTheyAreRemoved(t *testing.T) {
	file, want := File(filepath.Join(t.TempDir(), "limits")), nodeapi.Limits{Starts: 6, VMM: 2}
	if err := file.Store(want, 4); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		if got, err := file.Load(4); got != want || err != nil {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
		if want = (nodeapi.Limits{}); file.Remove() != nil {
			t.Error("the removal failed")
		}
	}
}

func TestOnlyASoundFileForThisNodeIsUsed(t *testing.T) {
	file := File(filepath.Join(t.TempDir(), "limits"))
	for text, complaint := range map[string]string{
		`{"version": 1, "cpus": 4, "limits": {"starts": 3, "later": 1}, "later": true}`: "",
		``:                          "damaged",
		`{"version": 1, "cpus": 4,`: "damaged",
		`{"version": 2, "cpus": 4, "limits": {"starts": 3}}`:            "is version 2",
		`{"version": 1, "cpus": 8, "limits": {"starts": 3}}`:            "for 8 CPUs, and the node has 4",
		`{"version": 1, "cpus": 4, "limits": {"vmm": 3}}`:               "no limit on starts",
		`{"version": 1, "cpus": 4, "limits": {"starts": 3, "vmm": -1}}`: "vmm: -1 is refused",
		strings.Repeat(" ", maxSize+1):                                  "larger than 64 KiB",
	} {
		if err := os.WriteFile(string(file), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := file.Load(4)
		if complaint == "" && (err != nil || got != nodeapi.Limits{Starts: 3}) ||
			complaint != "" && (err == nil || !strings.Contains(err.Error(), complaint) || got != nodeapi.Limits{}) {
			t.Errorf("%.80q: got %v and %v", text, got, err)
		}
	}
}
