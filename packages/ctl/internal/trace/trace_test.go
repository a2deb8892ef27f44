package trace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"fastiov/packages/ctl/internal/chart"
	"fastiov/packages/internal/timeline"
)

func TestStagesThatOverlapAndPodsNeverShareAThread(t *testing.T) {
	var text bytes.Buffer
	spans := []timeline.Span{{Stage: "a", Start: 1000, End: 3000}, {Stage: "b", Start: 2000, End: 4500}, {Stage: "c", Start: 3000, End: 5000}}
	if err := Write(&text, []chart.Pod{{Label: "web", Spans: spans}, {Label: "db", Spans: spans[:1]}}); err != nil {
		t.Fatal(err)
	}
	var file struct{ TraceEvents []map[string]any }
	if err := json.Unmarshal(text.Bytes(), &file); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range file.TraceEvents {
		got = append(got, fmt.Sprintf("%v %v %v+%v %v/%v %v", e["ph"], e["name"], e["ts"], e["dur"], e["pid"], e["tid"], e["args"]))
	}
	want := []string{
		"M process_name 0+0 1/0 map[name:web]", "X a 1+2 1/1 <nil>", "X b 2+2.5 1/2 <nil>", "X c 3+2 1/1 <nil>",
		"M process_name 0+0 3/0 map[name:db]", "X a 1+2 3/3 <nil>",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
