package links

import (
	"net/netip"
	"reflect"
	"testing"

	"fastiov/packages/internal/podnet"
)

func route(destination, gateway string) podnet.Route {
	return podnet.Route{Destination: netip.MustParsePrefix(destination), Gateway: netip.MustParseAddr(gateway)}
}

func TestAnAddedDefaultRouteReplacesThoseOfItsFamilyOnEveryVF(t *testing.T) {
	added, near, other := route("0.0.0.0/0", "192.0.2.9"), route("10.0.0.0/8", "192.0.2.1"), route("::/0", "2001:db8::1")
	own := []podnet.Route{route("0.0.0.0/0", "192.0.2.1"), near, other}
	found := Found{Dummies: map[string]podnet.Interface{"eth0": {}, "net1": {Routes: []podnet.Route{added}}}}
	for name, want := range map[string][]podnet.Route{"eth0": {near, other}, "net1": {added, near, other}} {
		if got := found.Adjust(podnet.Interface{Name: name, Routes: own}).Routes; !reflect.DeepEqual(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
}

func TestOnlyAnMTUThatWasChangedReachesTheVF(t *testing.T) {
	for _, c := range []struct{ leased, dummy, want int }{{0, 1500, 0}, {0, 9000, 9000}, {1400, 1400, 1400}, {1400, 1500, 1500}, {1400, 0, 1400}} {
		found := Found{Dummies: map[string]podnet.Interface{"eth0": {MTU: c.dummy}}}
		if got := found.Adjust(podnet.Interface{Name: "eth0", MTU: c.leased}).MTU; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
