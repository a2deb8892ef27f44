package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Each pod's start would pay for initialising these, and one new import is enough to bring them in.
func TestTheShimLinksNoLargeLibraryThatItDoesNotUse(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-tags", "no_grpc", ".").CombinedOutput()
	linked := strings.Fields(string(output))
	if err != nil || !slices.Contains(linked, "github.com/containerd/ttrpc") {
		t.Fatalf("listing the shim's packages: %v: %s", err, output)
	}
	for _, library := range []string{"google.golang.org/grpc", "net/http", "crypto/tls", "k8s.io/cri-api/pkg/apis/runtime/v1"} {
		if slices.Contains(linked, library) {
			t.Errorf("the shim links %s", library)
		}
	}
}
