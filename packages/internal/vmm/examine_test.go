package vmm

import (
	"encoding/binary"
	"io"
	"testing"
)

// offsets is a file in which each word is its own offset, and the file's mark.
type offsets uint64

func (mark offsets) ReadAt(to []byte, offset int64) (int, error) {
	binary.LittleEndian.PutUint64(to, uint64(offset)+uint64(mark))
	return len(to), nil
}

func TestAGuestsAddressesFollowThePCIHoleAndItsAddedMemory(t *testing.T) {
	const gib, spare, none = 1 << 30, 1 << 60, 0
	for _, c := range []struct {
		ram, address int64
		want         uint64
	}{
		{gib, 8, 8}, {gib, gib, none}, {gib, -8, none}, {gib, 4*gib + 8, spare + 8}, {gib, 5 * gib, none},
		{5 * gib / 2, 2*gib + 8, 2*gib + 8}, {7 * gib / 2, 2*gib + 8, none}, {7 * gib / 2, 4*gib + 8, 2*gib + 8}, {7 * gib / 2, 6 * gib, spare},
	} {
		g, word := Guest{regions: placeMemory(io.NewSectionReader(offsets(0), 0, c.ram), io.NewSectionReader(offsets(spare), 0, gib))}, make([]byte, 8)
		if _, err := g.ReadAt(word, c.address); binary.LittleEndian.Uint64(word) != c.want || (err != nil) != (c.want == none) {
			t.Errorf("%+v: got %x and %v", c, word, err)
		}
	}
}
