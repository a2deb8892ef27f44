package main

import (
	"bytes"
	"cmp"
	"strings"
	"testing"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"google.golang.org/protobuf/proto"
)

func TestTheSocketIsWhereContainerdsOwnShimsPutIt(t *testing.T) {
	for _, folder := range []string{"", "/run/elsewhere"} {
		message, _ := proto.Marshal(&bootstrap.BootstrapParams{
			InstanceID: "pod", Namespace: "k8s.io", LogLevel: bootstrap.LogLevel_LOG_LEVEL_DEBUG, ContainerdGrpcAddress: "/grpc",
			ContainerdTtrpcAddress: "/ttrpc", Extensions: []*bootstrap.Extension{{}}, SocketDir: &folder,
		})
		want, _ := shim.CreateSocketAddress(namespaces.WithNamespace(t.Context(), "k8s.io"), cmp.Or(folder, "/run/containerd/s"), "/grpc", "pod", false)
		if got, err := readRequest(bytes.NewReader(message)); "unix://"+got.socketPath() != want || err != nil {
			t.Errorf("got %s and %v, want %s", got.socketPath(), err, want)
		}
	}
}

func TestBadParametersAreRefusedWithTheCause(t *testing.T) {
	for message, cause := range map[string]string{"": "lack an id", "\n\x05po": "decoding", strings.Repeat("x", largestRequest+1): "larger than"} {
		if _, err := readRequest(strings.NewReader(message)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestContainerdReadsTheReply(t *testing.T) {
	got, want := &bootstrap.BootstrapResult{}, &bootstrap.BootstrapResult{Version: 3, Address: "unix:///socket", Protocol: "ttrpc"}
	if err := proto.Unmarshal(reply(want.Address), got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}
