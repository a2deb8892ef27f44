package spelling

import (
	"fmt"
	"strings"
)

// Suggest is the advice for a name that is none of the known ones: the nearest, and the whole list.
func Suggest(name string, known []string) string {
	advice := "accepted: " + strings.Join(known, ", ")
	if nearest, ok := Nearest(name, known); ok {
		return fmt.Sprintf("did you mean %q? (%s)", nearest, advice)
	}
	return advice
}

// Nearest returns the known name that name is most likely a slip for.
func Nearest(name string, known []string) (nearest string, ok bool) {
	if len(name) > 64 {
		return "", false
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	name = plain.Replace(strings.ToLower(name))
	best := max(2, len(name)/3) + 1
	for _, candidate := range known {
		other := plain.Replace(strings.ToLower(candidate))
		edits := distance(name, other)
		if len(name) >= 3 && strings.Contains(other, name) {
			edits = min(edits, 2)
		}
		if edits < best {
			nearest, best = candidate, edits
		}
	}
	return nearest, nearest != ""
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
