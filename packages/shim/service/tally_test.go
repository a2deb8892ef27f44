package service

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestAnOutputIsTakenUpAfterTheLastThatContainerdHasLogged(t *testing.T) {
	for unended, logged := range map[int]int64{0: 4, 100: 4, longestLine + 100: 4, longestLine + readSize: 4 + longestLine} {
		s := &stdio{}
		s.tallies[1].to = io.Discard
		for _, part := range []string{"a\nb", "\n", strings.Repeat("x", unended)} {
			_, _ = io.WriteString(&s.tallies[1], part)
		}
		if positions, err := s.freeze(t.Context()); err != nil || positions[1] != logged {
			t.Errorf("with %d bytes of a line: got %v and %v", unended, positions, err)
		}
	}
}

func TestAReaderThatHasStoppedFailsAMoveAndDoesNotHoldTheGuest(t *testing.T) {
	s := &stdio{}
	reader, writer := io.Pipe()
	defer reader.Close()
	s.tallies[2].to = writer
	go func() { _, _ = io.WriteString(&s.tallies[2], "ab") }()
	_, _ = reader.Read(make([]byte, 1))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.freeze(ctx); !errors.Is(err, errUnread) {
		t.Errorf("got %v", err)
	}
	if s.thaw(); !s.tallies[1].lock.TryLock() {
		t.Error("the other output stays frozen")
	}
}
