package plot

import (
	"encoding/xml"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAnAxisHasAFewTicksAndJustHoldsItsValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		most := random.ExpFloat64() * float64(int(1)<<random.IntN(12))
		marks := ticks(most)
		if n := len(marks); n < 4 || n > 11 || marks[0] != 0 || marks[n-1] < most || marks[n-2] >= most {
			t.Fatalf("for %v: %v", most, marks)
		}
	}
}

func TestABarIsToScaleAndItsLabelStaysText(t *testing.T) {
	svg := Bars("a & b", "s", nil, []Row{{Label: "<x>", Spans: []Span{{From: 5, To: 10}}}})
	if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
		t.Error(err)
	}
	// The plot area runs from 39.8 to 810.
	if !strings.Contains(svg, `"M424.9 73.0H810.0"`) {
		t.Error(svg)
	}
}
