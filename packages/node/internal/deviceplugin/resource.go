package deviceplugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/spelling"
	"fastiov/packages/node/internal/cdi"
	"fastiov/packages/node/internal/daemon"
)

const socketPrefix = "fastiov-"

// resource answers kubelet about one name.
type resource struct {
	api.UnimplementedDevicePluginServer
	registration.UnimplementedRegistrationServer
	plugin       Plugin
	name, socket string
	stop         func()

	mu     sync.Mutex
	offers []daemon.Offer
	// changed is closed, and replaced, with the offers.
	changed chan struct{}
}

func serve(p Plugin, name string, offers []daemon.Offer) (*resource, error) {
	// A name can be longer than a socket's path.
	socket := filepath.Join(p.Registry, fmt.Sprintf("%s%.8x.sock", socketPrefix, sha256.Sum256([]byte(name))))
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	r := &resource{plugin: p, name: name, socket: socket, stop: server.Stop, changed: make(chan struct{})}
	r.set(offers)
	api.RegisterDevicePluginServer(server, r)
	registration.RegisterRegistrationServer(server, r)
	go func() { _ = server.Serve(listener) }()
	return r, nil
}

func (r *resource) set(offers []daemon.Offer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	others := strings.Join(r.infoOfOthers(), "\n")
	for i, offer := range offers {
		// kubelet counts by name, and would give a VF out again whose resource has been renamed.
		if !offer.Free && strings.Contains(others, infoSuffix(offer.Address)) {
			offers[i].Usable = false
		}
		// It writes a checkpoint for each list, and does not care which VFs are free.
		offers[i].Free, offers[i].Warm = false, false
	}
	if !slices.Equal(offers, r.offers) {
		close(r.changed)
		r.offers, r.changed = offers, make(chan struct{})
	}
}

func (r *resource) current() ([]daemon.Offer, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.offers, r.changed
}

func (r *resource) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.DevicePlugin, Name: r.name, Endpoint: r.socket, SupportedVersions: []string{api.Version}}, nil
}

// NotifyRegistrationStatus has nothing to do: kubelet logs a failure, and tries again.
func (*resource) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (*resource) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

func (r *resource) ListAndWatch(_ *api.Empty, stream grpc.ServerStreamingServer[api.ListAndWatchResponse]) error {
	for {
		offers, changed := r.current()
		var list api.ListAndWatchResponse
		for _, offer := range offers {
			d := &api.Device{ID: offer.Address, Health: map[bool]string{true: api.Healthy, false: api.Unhealthy}[offer.Usable]}
			if offer.NUMANode != device.AnyNode {
				d.Topology = &api.TopologyInfo{Nodes: []*api.NUMANode{{ID: int64(offer.NUMANode)}}}
			}
			list.Devices = append(list.Devices, d)
		}
		if err := stream.Send(&list); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// GetPreferredAllocation avoids the VFs that are on their way back. It takes the NUMA node with the most of the
// others, since a guest's memory comes from that of its VF.
func (r *resource) GetPreferredAllocation(_ context.Context, in *api.PreferredAllocationRequest) (*api.PreferredAllocationResponse, error) {
	live := map[string]daemon.Offer{}
	for _, offer := range r.plugin.Offers() {
		if offer.Free && offer.Usable {
			live[offer.Address] = offer
		}
	}
	var out api.PreferredAllocationResponse
	for _, request := range in.ContainerRequests {
		var free []string
		spare := map[int]int{}
		for _, id := range request.AvailableDeviceIDs {
			if offer, isFree := live[id]; isFree && !slices.Contains(request.MustIncludeDeviceIDs, id) {
				free = append(free, id)
				spare[offer.NUMANode]++
			}
		}
		slices.SortFunc(free, func(a, b string) int {
			nodeA, nodeB := live[a].NUMANode, live[b].NUMANode
			if live[a].Warm != live[b].Warm && request.AllocationSize == 1 {
				return map[bool]int{true: -1, false: 1}[live[a].Warm]
			}
			return cmp.Or(cmp.Compare(spare[nodeB], spare[nodeA]), cmp.Compare(nodeA, nodeB), cmp.Compare(a, b))
		})
		ids := slices.Concat(request.MustIncludeDeviceIDs, free)
		ids = ids[:min(len(ids), max(int(request.AllocationSize), 0))]
		out.ContainerResponses = append(out.ContainerResponses, &api.ContainerPreferredAllocationResponse{DeviceIDs: ids})
	}
	return &out, nil
}

// Allocate gives a container device files only if the pool says so. A guest gets its VF through the CNI plugin.
func (r *resource) Allocate(_ context.Context, in *api.AllocateRequest) (*api.AllocateResponse, error) {
	offers, _ := r.current()
	variable := "PCIDEVICE_" + strings.NewReplacer(".", "_", "/", "_").Replace(strings.ToUpper(r.name))
	var out api.AllocateResponse
	for _, request := range in.ContainerRequests {
		details := map[string]any{}
		var files []*api.CDIDevice
		for _, id := range request.DevicesIds {
			i := slices.IndexFunc(offers, func(offer daemon.Offer) bool { return offer.Address == id })
			if i < 0 {
				return nil, fmt.Errorf("%s has no device %.64q", r.name, id)
			}
			if offers[i].DeviceFiles {
				files = append(files, &api.CDIDevice{Name: cdi.Name(id)})
			}
			if err := r.writeInfo(id); err != nil {
				return nil, err
			}
			details[id] = map[string]any{"generic": map[string]string{"deviceID": id}}
		}
		info, _ := json.Marshal(details) // It is all text.
		out.ContainerResponses = append(out.ContainerResponses, &api.ContainerAllocateResponse{
			Envs: map[string]string{variable: strings.Join(request.DevicesIds, ","), variable + "_INFO": string(info)}, CdiDevices: files,
		})
	}
	return &out, nil
}

// A device-info file is named after its resource and its VF. Multus fills in a pod's network-status from it.
func (r *resource) infoPrefix() string {
	return filepath.Join(r.plugin.InfoFolder, strings.ReplaceAll(r.name, "/", "-"))
}

func infoSuffix(address string) string { return "-" + address + "-device.json" }

// infoOfOthers lists the files of the VFs that were last given out under another name.
func (r *resource) infoOfOthers() []string {
	files, _ := filepath.Glob(filepath.Join(r.plugin.InfoFolder, "*-device.json")) // The pattern is well formed.
	return slices.DeleteFunc(files, func(file string) bool {
		address, isOurs := strings.CutPrefix(strings.TrimSuffix(file, "-device.json"), r.infoPrefix()+"-")
		return isOurs && (!strings.Contains(address, "-") || spelling.IsUUID(address))
	})
}

func (r *resource) writeInfo(address string) (err error) {
	for _, file := range r.infoOfOthers() {
		if strings.HasSuffix(file, infoSuffix(address)) {
			err = errors.Join(err, os.Remove(file))
		}
	}
	text := fmt.Appendf(nil, `{"type":"pci","version":"1.1.0","pci":{"pci-address":%q}}`, address)
	if spelling.IsUUID(address) {
		text = []byte(`{"type":"mdev","version":"1.1.0"}`)
	}
	return errors.Join(err, os.WriteFile(r.infoPrefix()+infoSuffix(address), text, 0o644))
}
