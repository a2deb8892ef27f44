package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Under the name multinet, this program is a CNI plugin that does what Multus does. It has the pod's annotations from containerd,
// and each NetworkAttachmentDefinition, as kubectl prints it, from a file in this folder.
const definitions = "/etc/cni/multinet"

func serveAsMultinet() {
	skel.PluginMainFuncs(skel.CNIFuncs{
		Add: func(args *skel.CmdArgs) error { return delegate(args, true) },
		Del: func(args *skel.CmdArgs) error { return delegate(args, false) },
	}, version.All, "multinet")
}

func delegate(args *skel.CmdArgs, add bool) error {
	var config struct {
		RuntimeConfig struct {
			Annotations map[string]string `json:"io.kubernetes.cri.pod-annotations"`
		}
	}
	if err := json.Unmarshal(args.StdinData, &config); err != nil {
		return err
	}
	annotations := config.RuntimeConfig.Annotations
	names := strings.FieldsFunc("cluster,"+annotations["k8s.v1.cni.cncf.io/networks"], func(r rune) bool { return r == ',' })
	if other := annotations["v1.multus-cni.io/default-network"]; other != "" {
		names[0] = other
	}
	call := &libcni.RuntimeConf{ContainerID: args.ContainerID, NetNS: args.Netns}
	pod := map[string]string{}
	for pair := range strings.SplitSeq(args.Args, ";") {
		name, value, _ := strings.Cut(pair, "=")
		call.Args, pod[name] = append(call.Args, [2]string{name, value}), value
	}
	ctx, plugins := context.Background(), libcni.NewCNIConfigWithCacheDir(filepath.SplitList(args.Path), "/run/multinet", nil)
	var first types.Result
	taken := map[string]int{}
	for i, name := range names {
		if call.IfName = args.IfName; i > 0 {
			call.IfName = fmt.Sprint("net", i)
		}
		network, resource, err := readDefinition(name)
		if err == nil && add && resource != "" {
			var ids []string
			if ids, err = devicesOf(ctx, pod["K8S_POD_NAME"], resource); len(ids) > taken[resource] {
				network, err = libcni.InjectConf(network, map[string]any{"deviceID": ids[taken[resource]], "pciBusID": ids[taken[resource]]})
				taken[resource]++
			}
		}
		if err == nil && add {
			var result types.Result
			if result, err = plugins.AddNetwork(ctx, network, call); i == 0 {
				first = result
			}
		} else if err == nil {
			err = plugins.DelNetwork(ctx, network, call)
		}
		if err != nil {
			return fmt.Errorf("network %s: %w", name, err)
		}
	}
	if !add {
		return nil
	}
	return types.PrintResult(first, "1.0.0")
}

func readDefinition(name string) (_ *libcni.PluginConfig, resource string, _ error) {
	var definition struct {
		Metadata struct{ Annotations map[string]string }
		Spec     struct{ Config string }
	}
	text, err := os.ReadFile(filepath.Join(definitions, name+".json"))
	if err = errors.Join(err, json.Unmarshal(text, &definition)); err != nil {
		return nil, "", err
	}
	network, err := libcni.NetworkPluginConfFromBytes([]byte(definition.Spec.Config))
	if err == nil {
		network, err = libcni.InjectConf(network, map[string]any{"name": name})
	}
	return network, definition.Metadata.Annotations["k8s.v1.cni.cncf.io/resourceName"], err
}

func devicesOf(ctx context.Context, podName, resource string) (ids []string, _ error) {
	conn, err := grpc.NewClient("unix:///var/lib/kubelet/pod-resources/kubelet.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{})
	for _, pod := range reply.GetPodResources() {
		for _, container := range pod.Containers {
			for _, devices := range container.Devices {
				if pod.Name == podName && devices.ResourceName == resource {
					ids = append(ids, devices.DeviceIds...)
				}
			}
		}
	}
	slices.Sort(ids)
	return ids, err
}
