package nodeapi

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzAnIDIsAcceptedOnlyIfItIsAPlainFileName(f *testing.F) {
	for _, id := range []string{"3f9a", "a_b.c-d", "", "..", ".a", "-rf", "a/b", "a\x00", "aé", strings.Repeat("a", 128), strings.Repeat("a", 129)} {
		f.Add(id)
	}
	plain := regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,127}$`)
	f.Fuzz(func(t *testing.T, id string) {
		if err := CheckID(id); (err == nil) != plain.MatchString(id) {
			t.Errorf("%q: got %v", id, err)
		}
	})
}
