package probe

import (
	"fmt"
	"testing"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device/devicetest"
	"fastiov/packages/internal/nodeapi"
)

func TestOnlyAMissingLinkOrOtherPodsExcuseAVersion(t *testing.T) {
	machine := devicetest.New(6 << 30)
	live, dead := machine.AddPF("eth1", 7, 0), machine.AddPF("eth2", 7, 0)
	n := Node{Host: machine.Host(), Config: config.Default()}
	for _, pf := range n.Host.PFs() {
		if err := n.Host.Raise(pf); err != nil {
			t.Fatal(err)
		}
	}
	machine.Unplug(2, true)
	free, unplugged := nodeapi.VF{PF: live, State: nodeapi.Free}, nodeapi.VF{PF: dead, State: nodeapi.Free, Reason: "no link"}
	taken, tenant, room := nodeapi.VF{PF: live, State: nodeapi.InUse}, []nodeapi.Pod{{Namespace: "shop"}}, nodeapi.Memory{FreeBytes: 1 << 30}
	for i, c := range []struct {
		node nodeapi.Node
		want any
	}{
		{nodeapi.Node{VFs: []nodeapi.VF{unplugged, free}, Memory: room}, nil},
		{nodeapi.Node{VFs: []nodeapi.VF{unplugged}, Memory: room}, ErrNoLink},
		{nodeapi.Node{VFs: []nodeapi.VF{unplugged, taken}, Memory: room, Pods: tenant}, ErrFull},
		{nodeapi.Node{VFs: []nodeapi.VF{{PF: live, State: nodeapi.Warm}, taken}, Memory: room, Pods: tenant}, nil},
		{nodeapi.Node{VFs: []nodeapi.VF{free}, Pods: tenant}, ErrFull},
		{nodeapi.Node{VFs: []nodeapi.VF{free}}, nil},
		{nodeapi.Node{VFs: []nodeapi.VF{{PF: live, State: nodeapi.Quarantined}}, Memory: room, Pods: tenant}, nil},
		{nodeapi.Node{PoolProblems: []string{"no IOMMU"}, Memory: room}, "the node has lost its VFs: no IOMMU"},
	} {
		if got := n.Obstacle(c.node, true); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("case %d: got %v, want %v", i, got, c.want)
		}
	}
}
