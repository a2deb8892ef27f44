package move

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/packages/ctl/internal/podstream"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/vmm"
)

// The node has no containerd, no desk and no holds, so a restore that went on to change anything would panic or fail otherwise.
func TestACheckpointThatDoesNotFitIsRefusedByName(t *testing.T) {
	mounts, _ := proto.Marshal(&cri.ContainerConfig{Mounts: []*cri.Mount{{HostPath: "/no/such/volume"}}})
	for cause, change := range map[string]func(*Node, *manifest){
		"lacks what the guest may use: avx512f": func(_ *Node, m *manifest) {
			m.Instructions = instructionsOf(device.Processor{Flags: []string{"avx2", "avx512f", "ibrs_enhanced"}})
		},
		`a CPU by "GenuineIntel"`: func(_ *Node, m *manifest) { m.Vendor = "GenuineIntel" },
		`a machine "pc-q35-99.0"`: func(_ *Node, m *manifest) { m.Machine = "pc-q35-99.0" },
		"the node is in a cluster": func(n *Node, _ *manifest) {
			n.Config.Host.Kubernetes.Server, n.Config.Host.Kubernetes.Version = "https://cluster", "1.34.3"
		},
		`this node lacks "/no/such/volume"`: func(_ *Node, m *manifest) {
			m.Containers, m.Guest.Containers = []container{{Config: mounts}}, []moving.Container{{Name: "c"}}
		},
	} {
		n := Node{Processor: device.Processor{Vendor: "AuthenticAMD", Flags: []string{"avx2"}}}
		m := manifest{Machine: vmm.DedicatedMachine, Vendor: "AuthenticAMD"}
		change(&n, &m)
		var file bytes.Buffer
		out, path := podstream.NewFileWriter(&file), filepath.Join(t.TempDir(), "pod")
		if out.WriteJSON(podstream.Manifest, 0, m) != nil || out.Seal() != nil || os.WriteFile(path, file.Bytes(), 0o600) != nil {
			t.Fatal("the file was not written")
		}
		if _, err := n.Restore(t.Context(), path); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "ibrs") {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

// firstManifest has every field of format version 1, in the order in which they are written.
const firstManifest = `{"release":"1.0","sandbox":"AQ==","guest":{"memory_bytes":134217728,"vcpus":2,"network":"fast",` +
	`"interface":{"name":"eth0","mac":"02:00:00:00:00:01","mtu":9000,"addresses":["10.0.0.2/24"],` +
	`"routes":[{"destination":"0.0.0.0/0","gateway":"10.0.0.1","mtu":1500,"advmss":1460,"priority":5,"table":7,"scope":0,"source":"10.0.0.2","on_link":true}],` +
	`"all_routes":true,"neighbours":[{"address":"10.0.0.1","mac":"02:00:00:00:00:02"}]},` +
	`"huge_pages":2097152,"containers":[{"name":"main","id":"abc","volumes":{"/data":"1"}}],"volumes_made":1},` +
	`"containers":[{"config":"Ag==","image":"sha256:01","source":"example.com/main@sha256:02","own_volumes":["/data"]}],` +
	`"machine":"pc-q35-10.0","vendor":"AuthenticAMD","instructions":["avx2"],"root_image_sha256":"03","layout":"tasks 8"}`

// Some of its types are shared with the node's own calls, whose fields are free to change.
func TestAManifestOfTheFirstVersionLosesNoField(t *testing.T) {
	var m manifest
	if err := json.Unmarshal([]byte(firstManifest), &m); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(m); string(again) != firstManifest {
		t.Errorf("got\n%s\nwant\n%s", again, firstManifest)
	}
}
