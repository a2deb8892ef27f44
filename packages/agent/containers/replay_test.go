package containers

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"fastiov/packages/internal/agentapi"
)

// brittle passes on so many bytes, swallows more as a connection does that is about to break, and then fails.
type brittle struct {
	to               io.Writer
	passes, swallows int
}

func (b *brittle) Write(data []byte) (int, error) {
	passed, _ := b.to.Write(data[:min(len(data), b.passes)])
	b.passes -= passed
	if b.swallows -= len(data) - passed; b.swallows < 0 {
		return passed, io.ErrClosedPipe
	}
	return len(data), nil
}

func TestAnOutputIsTakenUpAtTheByteWhereItsConnectionBroke(t *testing.T) {
	output, source := make([]byte, 8<<20), rand.NewChaCha8([32]byte{})
	_, _ = source.Read(output)
	r, random := &replay{source: bytes.NewReader(output)}, rand.New(source)
	var got bytes.Buffer
	for attempts := 0; got.Len() < len(output) && attempts < 1000; attempts++ {
		r.sendFrom(int64(got.Len()), &brittle{&got, random.IntN(1 << 20), random.IntN(agentapi.ReplaySize - chunkSize)})
	}
	if !bytes.Equal(got.Bytes(), output) || len(r.kept) > 3*agentapi.ReplaySize {
		t.Errorf("%d bytes of %d came, or came wrong, and %d are kept", got.Len(), len(output), len(r.kept))
	}
}
