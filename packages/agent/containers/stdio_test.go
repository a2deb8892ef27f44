package containers

import (
	"os"
	"strings"
	"testing"
)

func TestOutputEndsWithItsProcessAndLosesNothingThoughAChildHoldsThePipe(t *testing.T) {
	reader, child, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	streams := &stdio{files: [3]*os.File{nil, reader}}
	defer streams.close()
	written := strings.Repeat("x", 40_000)
	if _, err := child.WriteString(written); err != nil {
		t.Fatal(err)
	}
	streams.finish()
	var got strings.Builder
	if send(&got, reader); got.String() != written {
		t.Errorf("got %d of %d bytes", got.Len(), len(written))
	}
}
