package daemon

import (
	"context"
	"os"
	"testing"
	"time"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
)

func TestOnlyARoomierNUMANodeWithAVFMakesOneCrowded(t *testing.T) {
	d := &Daemon{}
	d.warm.MaxMemory = 4 * gib
	on := func(nodes ...int) (members []member) {
		for _, node := range nodes {
			members = append(members, member{VF: device.VF{NUMANode: node}})
		}
		return members
	}
	for name, c := range map[string]struct {
		members []member
		room    map[int]int64
		want    bool
	}{
		"the firmware names no node":   {on(device.AnyNode), map[int]int64{device.AnyNode: -gib, 0: 8 * gib}, false},
		"the other has no VF":          {on(0), map[int]int64{0: gib, 1: 9 * gib}, false},
		"under half of the other's":    {on(0, 1), map[int]int64{0: 5 * gib, 1: 11 * gib}, true},
		"too little for a grown guest": {on(0, 1), map[int]int64{0: 3 * gib, 1: 5 * gib}, true},
		"less, and enough for that":    {on(0, 1), map[int]int64{0: 5 * gib, 1: 7 * gib}, false},
		"as little as the other":       {on(0, 1), map[int]int64{0: gib, 1: gib}, false},
	} {
		if got := d.crowded(c.members, c.room)[c.members[0].NUMANode]; got != c.want {
			t.Errorf("%s: crowded is %t", name, got)
		}
	}
}

func TestAPodWaitsForTheMemoryOfAGuestThatAnotherHasClaimed(t *testing.T) {
	r := warmRig(t, 2, 1, 1)
	w := r.warmUp()
	r.lease("small", anyMAC)
	r.lease("large")
	large := nodeapi.AdmitRequest{SandboxID: "large", ShimPID: os.Getpid(), MemoryLimit: gib - 64*mib}
	hasty, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := r.Admit(hasty, large)
	r.refused(err, nodeapi.CodeExhausted, "a warm guest has not made room")

	_, err = r.admitTo(w, nodeapi.AdmitRequest{SandboxID: "small", MemoryLimit: 64 * mib})
	r.refused(err, nodeapi.CodeUnfit, "does not fit")
	w.killVMM()
	r.leave(w.ID)
	_, err = r.Admit(t.Context(), large)
	r.must(err)
}

func TestAGuestThatWaitsBooksNoRate(t *testing.T) {
	asked := nodeapi.LeaseRequest{Settings: nodeapi.Settings{VLAN: 7, MinTxRate: 100}}
	if got := kindOf(asked).settings; got != (nodeapi.Settings{VLAN: 7}) {
		t.Errorf("its VF gets %+v", got)
	}
}
