package guestspec

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"fastiov/packages/internal/agentapi"
)

func FuzzAnAcceptedConfigurationNamesNothingOfTheHosts(f *testing.F) {
	spec := criSpec()
	spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/data", Source: "/srv", Options: []string{"bind"}})
	text, _ := json.Marshal(spec)
	f.Add(text)
	f.Add([]byte(`{"process":{},"root":{},"linux":{"resources":{"cpu":{"cpus":"1"}},"namespaces":[{"type":"pid","path":"/proc/7/ns/pid"}]}}`))
	f.Add([]byte(`{"linux":null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var spec specs.Spec
		if json.Unmarshal(text, &spec) != nil {
			return
		}
		if _, err := rewrite(&spec); err != nil {
			return
		}
		for _, namespace := range spec.Linux.Namespaces {
			if namespace.Path != "" && namespace.Path != agentapi.PodPIDNamespace {
				t.Errorf("the namespace %+v is left", namespace)
			}
		}
		for _, mount := range spec.Mounts {
			binds := mount.Type == "bind" || slices.Contains(mount.Options, "bind") || slices.Contains(mount.Options, "rbind")
			if binds && !strings.HasPrefix(mount.Source, agentapi.ShareFolder) && !strings.HasPrefix(mount.Source, agentapi.PodFolder) {
				t.Errorf("the mount %+v is left", mount)
			}
		}
	})
}
