package timeline

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestStagesComeBackInTheOrderOfTheirStarts(t *testing.T) {
	record := Record(filepath.Join(t.TempDir(), "pod"))
	record.Add(Span{"boot", 20, 30})
	record.Add(Span{"sandbox", 10, 40})
	if got, err := record.Read(); !slices.Equal(got, []Span{{"sandbox", 10, 40}, {"boot", 20, 30}}) || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
