package kubelet

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestKubeletReservesTheDedicatedCoresAndForgetsAStateForOthers(t *testing.T) {
	n := Node{Root: t.TempDir()}
	for _, c := range []struct {
		version, cpus, want string
		keepsState          bool
	}{
		{"1.34.3", "", "map[]", true},
		{"1.34.3", "2-3", "map[cpuManagerPolicy:static cpuManagerPolicyOptions:map[strict-cpu-reservation:true] reservedSystemCPUs:2-3]", false},
		{"1.32.0", "2-3", "map[cpuManagerPolicy:static reservedSystemCPUs:2-3]", true},
		{"1.34.3", "", "map[]", false},
	} {
		n.Config.Host.Kubernetes.Version, n.Dedicated = c.version, c.cpus
		state := n.Root + cpuManagerState
		if os.MkdirAll(filepath.Dir(state), 0o755) != nil || os.WriteFile(state, nil, 0o600) != nil || n.forgetCPUs() != nil {
			t.Fatal("the state was not written or not forgotten")
		}
		if _, err := os.Stat(state); fmt.Sprint(n.withCPUs(object{})) != c.want || (err == nil) != c.keepsState {
			t.Errorf("%+v: got %v, and of the state %v", c, n.withCPUs(object{}), err)
		}
	}
}
