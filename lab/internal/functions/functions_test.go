package functions

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func graphOf(ends ...uint32) [][]byte {
	file, _ := binary.Append(nil, binary.LittleEndian, ends)
	return [][]byte{file}
}

func TestTheSearchCountsEachNodeAtItsShortestDistance(t *testing.T) {
	if got, err := search(graphOf(0, 1, 1, 2, 2, 0, 3, 2, 7, 8)); got != "levels of [1 2 1]" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestABrokenGraphIsRefused(t *testing.T) {
	for want, graph := range map[string][][]byte{"inside an edge": graphOf(0, 1, 2), "node 100000": graphOf(0, graphNodes)} {
		if _, err := search(graph); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheInputsGiveTheFunctionsTheirWholeWork(t *testing.T) {
	files, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	levels, _ := search([][]byte{files[graphFile]})
	reached := 0
	for word := range strings.FieldsSeq(levels) {
		width, _ := strconv.Atoi(strings.Trim(word, "[]"))
		reached += width
	}
	if reached != 100_000 || len(files[textFile]) != 9_700_000 {
		t.Errorf("%s, and a text of %d bytes", levels, len(files[textFile]))
	}
	for name, input := range map[string][]byte{"thumbnail": files[photoFile], "compression": files[textFile][:100_000]} {
		line, err := All[name].Run([][]byte{input})
		var size int
		if _, _ = fmt.Sscan(line, &size); err != nil || size < 1000 || size > len(input)/2 {
			t.Errorf("%s made %q of %d bytes: %v", name, line, len(input), err)
		}
	}
}
