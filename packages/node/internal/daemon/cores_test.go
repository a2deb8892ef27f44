package daemon

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"fastiov/packages/internal/nodeapi"
)

func TestEachDedicatedVCPUHasAWholeCoreBesideItsVF(t *testing.T) {
	r := newRig(t, 3, 3)
	dedicate := func(sandbox, pool string, cpus int64) (nodeapi.Grant, error) {
		r.lease(sandbox, func(in *nodeapi.LeaseRequest) { in.Selector.Pool = pool })
		return r.Admit(t.Context(), nodeapi.AdmitRequest{SandboxID: sandbox, ShimPID: os.Getpid(), MilliCPUs: 1000 * cpus, Dedicated: true})
	}
	expect := func(sandbox, pool string, node int, cpus ...int) {
		t.Helper()
		if grant, err := dedicate(sandbox, pool, int64(len(cpus))); err != nil || !slices.Equal(grant.CPUs, cpus) || grant.NUMANode != node {
			t.Errorf("%s has the CPUs %v on node %d: %v", sandbox, grant.CPUs, grant.NUMANode, err)
		}
	}
	// Core 4 is wanted, and this boot has set only one of its threads aside.
	r.machine.AddCores("3-7,11,13-15")
	r.restart(func(opts *Options) { opts.Config.Host.Dedicated.CPUs, opts.CPUs = "3-7,13", 1 })
	expect("a", "eth2", 1, 5, 6)
	expect("b", "eth1", 0, 3)
	r.restart(func(*Options) {})
	_, err := dedicate("c", "eth2", 2)
	r.refused(err, nodeapi.CodeExhausted, "the pod needs 2, and NUMA node 1, where its VF is, has 1 free (the whole node has 1 free of 4)")
	r.leave("a")
	expect("d", "eth2", 1, 5, 6, 7)
}

func TestAParkedVFKeepsItsVLANAndTheFirewallKnowsItsMAC(t *testing.T) {
	r := newRig(t, 2)
	var mac string
	r.lease("a", func(in *nodeapi.LeaseRequest) { in.Settings.VLAN, mac = 7, in.Settings.MAC })
	for _, parked := range []bool{true, true, false} {
		r.must(r.Park(t.Context(), nodeapi.ParkRequest{SandboxID: "a", Parked: parked}))
		r.restart(func(*Options) {})
		_, err := r.Inspect(t.Context(), eth0("a"))
		r.must(err)
		pf, err := r.machine.LinkByIndex(1)
		r.must(err)
		if vf := pf.Attrs().Vfs[0]; vf.Vlan != 7 || (vf.Mac.String() != mac) != parked || !strings.Contains(fmt.Sprint(r.firewall.macs), vf.Mac.String()) {
			t.Errorf("parked: %t; the PF has %+v", parked, vf)
		}
	}
}

func TestAPodCannotArriveWithAnotherPodsAddress(t *testing.T) {
	r := newRig(t, 2)
	for _, sandbox := range []string{"here", "arriving"} {
		in := r.request(sandbox)
		in.Arriving, in.Interface.Addresses = sandbox == "arriving", []netip.Prefix{netip.MustParsePrefix("192.0.2.7/24")}
		if _, err := r.Lease(t.Context(), in); in.Arriving {
			r.refused(err, nodeapi.CodeInvalid, "192.0.2.7 is taken by sandbox here")
		}
	}
}
