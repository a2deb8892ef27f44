package main

import (
	"bytes"
	"cmp"
	"strings"
	"testing"
	"time"

	bootstrap "github.com/containerd/containerd/api/runtime/bootstrap/v1"
	task "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/shim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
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

func TestContainerdReadsTheReplyToStart(t *testing.T) {
	got, want := &bootstrap.BootstrapResult{}, &bootstrap.BootstrapResult{Version: 3, Address: "unix:///socket", Protocol: "ttrpc"}
	if err := proto.Unmarshal(startReply(want.Address), got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestContainerdReadsTheReplyToDelete(t *testing.T) {
	now := time.Unix(1800000000, 123456789)
	got, want := &task.DeleteResponse{}, &task.DeleteResponse{ExitStatus: 137, ExitedAt: timestamppb.New(now)}
	if err := proto.Unmarshal(deleteReply(now), got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}

func FuzzParametersAreReadAsContainerdsOwnCodeReadsThem(f *testing.F) {
	message, _ := proto.Marshal(&bootstrap.BootstrapParams{InstanceID: "pod", Namespace: "k8s.io", ContainerdGrpcAddress: "/grpc", LogLevel: 2})
	f.Add(message)
	f.Add(append(message, "\n\x05later"...))
	f.Add(message[:7])
	f.Fuzz(func(t *testing.T, message []byte) {
		got, err := readRequest(bytes.NewReader(message))
		var theirs bootstrap.BootstrapParams
		if proto.Unmarshal(message, &theirs) != nil || theirs.InstanceID == "" || theirs.Namespace == "" {
			return
		}
		want := request{theirs.InstanceID, theirs.Namespace, theirs.ContainerdGrpcAddress, cmp.Or(theirs.GetSocketDir(), "/run/containerd/s")}
		if err != nil || got != want {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	})
}
