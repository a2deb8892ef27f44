package daemon

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

// firewall is guarded by the daemon's updatingFirewall.
type firewall struct {
	macs    []net.HardwareAddr
	failure error
}

func (f *firewall) Replace(macs []net.HardwareAddr) error {
	f.macs = macs
	return f.failure
}

func (r *rig) expectFirewall(want string) {
	r.t.Helper()
	r.updatingFirewall.Lock()
	defer r.updatingFirewall.Unlock()
	if got := fmt.Sprint(r.firewall.macs); got != want {
		r.t.Errorf("the firewall has %s, want %s", got, want)
	}
}

func TestTheFirewallKnowsAPodFromItsLeaseUntilItsVMMHasGone(t *testing.T) {
	r := newRig(t, 2)
	p := r.start("a")
	r.lease("b", func(in *nodeapi.LeaseRequest) { in.NoDevice = true })
	r.expectFirewall("[02:00:00:00:00:01]")

	r.del("a")
	r.restart(func(*Options) { r.firewall.macs = nil })
	r.expectFirewall("[02:00:00:00:00:01]")

	p.killVMM()
	r.await(p.vf, nodeapi.Free)
	r.Close()
	r.expectFirewall("[]")
}

func TestNoPodGetsAVFThatTheFirewallDoesNotKnow(t *testing.T) {
	r := newRig(t, 1)
	r.firewall.failure = errors.New("no such table")
	r.refused(r.tryLease("a"), "", "no such table")
	r.await(r.Describe().VFs[0].Address, nodeapi.Free)
	if got := r.Describe().FirewallProblem; got != "no such table" {
		t.Errorf("the daemon reports %q", got)
	}
}
