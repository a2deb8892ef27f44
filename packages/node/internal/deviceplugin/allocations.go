package deviceplugin

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Allocations implements daemon.Options.Allocations. It lists other plugins' devices too.
func Allocations(ctx context.Context) (map[string]string, error) {
	const largestReply = 16 << 20
	// A kept connection would back off while kubelet restarts.
	conn, err := grpc.NewClient("unix:///var/lib/kubelet/pod-resources/kubelet.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	list := func() (*podresources.ListPodResourcesResponse, error) {
		return podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(largestReply))
	}
	reply, err := list()
	// kubelet limits the rate, which a burst can reach.
	for ; status.Code(err) == codes.ResourceExhausted; reply, err = list() {
		time.Sleep(20 * time.Millisecond)
	}
	// One that is not running starts no pod, and the node's own pods must start.
	if status.Code(err) == codes.Unavailable {
		return nil, nil
	}
	owners := map[string]string{}
	for _, pod := range reply.GetPodResources() {
		for _, container := range pod.Containers {
			for _, devices := range container.Devices {
				for _, id := range devices.DeviceIds {
					owners[id] = pod.Namespace + "/" + pod.Name
				}
			}
		}
	}
	return owners, err
}
