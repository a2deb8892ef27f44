package pod

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/internal/rpc"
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
	limits := &cri.LinuxContainerResources{MemoryLimitInBytes: 1 << 30, CpuQuota: 250_000}
	got := admitRequest("id", &cri.PodSandboxConfig{Linux: &cri.LinuxPodSandboxConfig{Resources: limits}})
	if got.MemoryLimit != 1<<30 || got.MilliCPUs != 2500 {
		t.Errorf("got %+v", got)
	}
	limits.MemoryLimitInBytes, limits.CpuQuota = -1, -1
	got = admitRequest("id", &cri.PodSandboxConfig{Linux: &cri.LinuxPodSandboxConfig{Resources: limits}})
	if got.MemoryLimit != 0 || got.MilliCPUs != 0 {
		t.Errorf("with no limits, got %+v", got)
	}
}
