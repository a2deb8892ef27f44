package pod

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"fastiov/packages/internal/rpc"
	"fastiov/packages/shim/podconfig"
)

func TestTheAgentsWordsAreBoundedAndCannotDriveATerminal(t *testing.T) {
	if got := printable("größe\x1b[2J\nforged line"); got != `größe\x1b[2J\nforged line` {
		t.Errorf("got %q", got)
	}
	if got := printable(strings.Repeat("a", 1<<20)); len(got) > longestComplaint+3 {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestACallThatThePodsFailureCutsShortReportsThatWithItsStage(t *testing.T) {
	cause := fmt.Errorf("stage network: %w", &rpc.Error{Message: "no route"})
	ctx, end := context.WithCancelCause(t.Context())
	end(cause)
	if got := new(Pod).explain(ctx, fmt.Errorf("calling Create: %w", cause)); !errors.Is(got, cause) {
		t.Errorf("got %v", got)
	}
}

func TestAPodsLimitsBecomeItsSize(t *testing.T) {
	got := admitRequest("id", "", &podconfig.Config{MemoryLimit: 1 << 30, CPUQuota: 250_000})
	if got.MemoryLimit != 1<<30 || got.MilliCPUs != 2500 {
		t.Errorf("got %+v", got)
	}
	got = admitRequest("id", "", &podconfig.Config{MemoryLimit: -1, CPUQuota: -1})
	if got.MemoryLimit != 0 || got.MilliCPUs != 0 {
		t.Errorf("with no limits, got %+v", got)
	}
}
