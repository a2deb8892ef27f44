package boot

import "testing"

func TestSysctlNamesFollowSystemdsRule(t *testing.T) {
	for _, name := range []string{"net.ipv4.conf.eth0/7.forwarding", "net/ipv4/conf/eth0.7/forwarding"} {
		if got := sysctlPath(name); got != "net/ipv4/conf/eth0.7/forwarding" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
