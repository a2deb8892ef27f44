package deviceplugin

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/node/internal/daemon"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPlugin has the VFs a and b on NUMA node 0, and c to e on node 1, of which e is in a pool of its own.
func newPlugin(t *testing.T) (Plugin, []daemon.Offer) {
	var offers []daemon.Offer
	for i, address := range strings.Fields("a b c d e") {
		vf := device.VF{Address: address, Index: i, NUMANode: min(i/2, 1)}
		offers = append(offers, daemon.Offer{VF: vf, Pool: map[bool]string{false: "front", true: "0000:01:00.0"}[i == 4], Usable: true, Free: true})
	}
	// A test's own folder can be too long for a socket.
	folder, err := os.MkdirTemp("", "")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return Plugin{
		Offers: func() []daemon.Offer { return offers }, Identify: func(vf device.VF) device.Identity { return device.Identity{VF: vf, PFName: "eth0"} },
		Pools:      []config.Pool{{Name: "front", Resource: "example.com/front"}, {Name: "0000:01:00.0"}},
		ConfigPath: filepath.Join(folder, "config.json"), Registry: folder, InfoFolder: folder,
	}, offers
}

func TestKubeletLearnsAResourceItsHealthAndItsTopologyAndAllocatesIt(t *testing.T) {
	p, offers := newPlugin(t)
	served := map[string]*resource{}
	must(t, p.update(served))
	for _, r := range served {
		defer r.stop()
	}
	conn, err := grpc.NewClient("unix://"+served["example.com/front"].socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	info, err := registration.NewRegistrationClient(conn).GetInfo(t.Context(), &registration.InfoRequest{})
	if err != nil || info.Name != "example.com/front" || served["fastiov.io/0000-01-00.0"] == nil {
		t.Fatalf("got %v, %v, of %v", info, err, served)
	}
	kubelet := api.NewDevicePluginClient(conn)
	lists, err := kubelet.ListAndWatch(t.Context(), &api.Empty{})
	must(t, err)
	for _, want := range []string{"a0Healthy b0Healthy c1Healthy d1Healthy ", "a0Healthy b0Unhealthy c1Healthy d1Healthy "} {
		list, err := lists.Recv()
		must(t, err)
		got := ""
		for _, d := range list.Devices {
			got += fmt.Sprint(d.ID, d.Topology.Nodes[0].ID, d.Health, " ")
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		offers[1].Usable = false
		must(t, p.update(served))
	}

	preferred, err := kubelet.GetPreferredAllocation(t.Context(), &api.PreferredAllocationRequest{
		ContainerRequests: []*api.ContainerPreferredAllocationRequest{{AvailableDeviceIDs: []string{"a", "b", "d", "c"}, AllocationSize: 2}},
	})
	if err != nil || !slices.Equal(preferred.ContainerResponses[0].DeviceIDs, []string{"c", "d"}) {
		t.Errorf("it prefers %v, %v", preferred, err)
	}
	allocated, err := kubelet.Allocate(t.Context(), &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: []string{"c", "d"}}}})
	_, noInfo := os.Stat(filepath.Join(p.InfoFolder, "example.com-front-d-device.json"))
	if err != nil || noInfo != nil || allocated.ContainerResponses[0].Envs["PCIDEVICE_EXAMPLE_COM_FRONT"] != "c,d" {
		t.Errorf("got %v, %v, %v", allocated, err, noInfo)
	}
	if _, err := kubelet.Allocate(t.Context(), &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: []string{"e"}}}}); err == nil {
		t.Error("another resource's VF was allocated")
	}
}

func TestAContainerGetsDeviceFilesOnlyFromAPoolThatHandsThemOut(t *testing.T) {
	p, offers := newPlugin(t)
	offers[1].DeviceFiles = true
	r := resource{plugin: p, name: "example.com/front", offers: offers}
	allocated, err := r.Allocate(t.Context(), &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: []string{"a", "b"}}}})
	must(t, err)
	if files := allocated.ContainerResponses[0].CdiDevices; len(files) != 1 || files[0].Name != "fastiov.io/vfio=b" {
		t.Errorf("it gets %v", files)
	}
}

func TestAResourceListReplacesThePoolsAndGivesEachVFOnce(t *testing.T) {
	p, _ := newPlugin(t)
	must(t, os.WriteFile(p.ConfigPath, []byte(`{"resourceList": [{"resourceName": "low", "selectors": {"pfNames": ["eth0#0-1"]}},
		{"resourceName": "high", "excludeTopology": true, "selectors": {"pfNames": ["eth0#1-2"]}}]}`), 0o600))
	stock, err := p.sort()
	if high := stock["intel.com/high"]; err != nil || len(stock) != 2 || len(stock["intel.com/low"]) != 2 || len(high) != 1 || high[0].NUMANode != device.AnyNode {
		t.Errorf("got %v, %v", stock, err)
	}
}

func TestAResourceThatIsLeftNoVFIsNamed(t *testing.T) {
	p, _ := newPlugin(t)
	must(t, os.WriteFile(p.ConfigPath, []byte(`{"resourceList": [{"resourceName": "first", "selectors": {"pfNames": ["eth0"]}},
		{"resourceName": "second", "selectors": {"pfNames": ["eth0"]}}]}`), 0o600))
	if stock, err := p.sort(); len(stock["intel.com/first"]) == 0 || !strings.Contains(fmt.Sprint(err), "intel.com/second has no VF") {
		t.Errorf("got %v, %v", stock, err)
	}
}

func TestAVFInUseIsNotOfferedAgainUnderANewName(t *testing.T) {
	p, offers := newPlugin(t)
	old, renamed := &resource{plugin: p, name: "a.io/vf-old"}, &resource{plugin: p, name: "a.io/vf", changed: make(chan struct{})}
	for _, step := range []struct {
		givenBy      *resource
		free, usable bool
	}{{old, false, false}, {old, true, true}, {renamed, false, true}} {
		must(t, step.givenBy.writeInfo("a"))
		offers[0].Free = step.free
		if renamed.set(slices.Clone(offers)); renamed.offers[0].Usable != step.usable {
			t.Errorf("given by %s, and free %v: %+v", step.givenBy.name, step.free, renamed.offers[0])
		}
	}
}
