package vmm

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

func plainMemory(t *testing.T, size int64) *Memory {
	memory, err := NewPlainMemory(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = memory.Close() })
	return memory
}

func contents(memory *Memory) []byte {
	all, _ := io.ReadAll(io.NewSectionReader(memory.file, 0, memory.size))
	return all
}

func TestACopyOfMemoryEqualsItsSourceAndZeroesTakeNoRoom(t *testing.T) {
	const size, writes = 4 << 20, 20
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		source, image, copied := plainMemory(t, size), plainMemory(t, 0).file, plainMemory(t, size)
		_, _ = source.file.WriteAt(make([]byte, size/2), size/4)
		_, _ = source.file.WriteAt([]byte("the end"), size-7)
		for range writes {
			_, _ = source.file.WriteAt(bytes.Repeat([]byte{1}, 1+random.IntN(5000)), random.Int64N(size-5000))
		}
		if err := source.Save(image); err != nil {
			t.Fatal(err)
		}
		if err := copied.Load(t.Context(), image, AnyNode); err != nil || !bytes.Equal(contents(copied), contents(source)) {
			t.Fatalf("the copy differs: %v", err)
		}
		var file unix.Stat_t
		if _ = unix.Fstat(int(image.Fd()), &file); file.Blocks*512 > (2*writes+1)*imageBlock {
			t.Fatalf("the image takes %d KiB", file.Blocks/2)
		}
	}
}

func TestAnImageOfAnotherSizeIsRefused(t *testing.T) {
	if plainMemory(t, 4<<20).Load(t.Context(), plainMemory(t, 2<<20).file, AnyNode) == nil {
		t.Error("it was loaded")
	}
}
