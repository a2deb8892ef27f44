package vswitch

import (
	"fmt"
	"math/bits"
	"strings"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/node/internal/taps"
)

// A frame passes the tables in this order, with its tenant's VNI as its metadata. One that matches nothing is dropped.
const (
	tableEntry = iota
	tableSender
	tableEgress
	tableReceiver
	tableIngress
	tableRemote
	tableDeliver
)

const (
	// A pod's cookie, which is its conntrack zone too, is its slot above this. Other software counts zones from 0.
	firstZone = 0x8000
	// learned is the cookie of the remote pods' MACs, and maxLearned bounds them.
	learned, maxLearned = 1, 65536
)

// discovery matches the frames by which pods find each other. They alone are flooded, and no security group stops them.
var discovery = []string{"arp", "icmp6,icmp_type=135", "icmp6,icmp_type=136"}

// flows is the input of ovs-ofctl. Nothing of a user's reaches it but as a number, or a parsed address.
type flows struct {
	strings.Builder
	cookie int
}

func (f *flows) add(table, priority int, match, actions string, values ...any) {
	fmt.Fprintf(f, "add cookie=%d,table=%d,priority=%d,%s,actions=%s\n", f.cookie, table, priority, match, fmt.Sprintf(actions, values...))
}

func next(table int) string { return fmt.Sprintf("resubmit(,%d)", table) }

func zone(tap taps.Tap) int { return firstZone + tap.Slot }

// addTenant leaves out all that names a pod of this node.
func (f *flows) addTenant(tenant config.SoftwareNetwork) {
	f.cookie = 0
	own, mark := fmt.Sprint("metadata=", tenant.VNI), fmt.Sprintf("set_field:%d->metadata,set_field:%[1]d->tun_id", tenant.VNI)
	f.add(tableEntry, 1, "in_port="+portName(tenant.VNI), "%s,%s", mark, next(tableSender))
	learn := fmt.Sprintf("learn(table=%d,priority=2,cookie=%d,limit=%d,hard_timeout=300,OXM_OF_METADATA[],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],"+
		"load:NXM_NX_TUN_IPV4_SRC[]->NXM_NX_TUN_IPV4_DST[],output:NXM_OF_IN_PORT[])", tableRemote, learned, maxLearned)
	var toPeers []string
	for _, peer := range tenant.Peers {
		from := fmt.Sprintf("in_port=%s,tun_id=%d,tun_src=%s", tunnel, tenant.VNI, peer)
		f.add(tableEntry, 1, from, "%s,%s,%s", mark, learn, next(tableReceiver))
		// All nodes may have the same list, and so find themselves in it.
		f.add(tableEntry, 2, from+",tun_dst="+peer, "drop")
		toPeers = append(toPeers, fmt.Sprintf("set_field:%s->tun_dst,output:%s", peer, tunnel))
	}
	const multicast = ",dl_dst=01:00:00:00:00:00/01:00:00:00:00:00"
	for _, match := range discovery {
		f.add(tableReceiver, 2, own+multicast+","+match, "%s,%s", next(tableRemote), next(tableDeliver))
	}
	f.add(tableReceiver, 1, own+multicast, "drop")
	f.add(tableReceiver, 0, own, "%s", next(tableRemote))
	// OpenFlow sends nothing back by the port that it came by. So what a peer has sent reaches no other.
	if toPeers != nil {
		f.add(tableRemote, 1, own, "%s", strings.Join(toPeers, ","))
	}
	// Neighbours on this node share a port, for which that rule must be lifted.
	f.add(tableDeliver, 1, own, "load:0->NXM_OF_IN_PORT[],output:%s", portName(tenant.VNI))
}

// addPod knows a pod by its MAC, which its tap enforces.
func (f *flows) addPod(tap taps.Tap) {
	f.cookie = zone(tap)
	from, to := fmt.Sprintf("metadata=%d,dl_src=%s", tap.VNI, tap.MAC), fmt.Sprintf("metadata=%d,dl_dst=%s", tap.VNI, tap.MAC)
	if !tap.Group.Filters() {
		f.add(tableSender, 3, from, "%s", next(tableReceiver))
		f.add(tableReceiver, 3, to, "%s", next(tableDeliver))
		return
	}
	f.addDirection(direction{tableSender, tableEgress, tableReceiver, from, "dst"}, tap.Group.Egress)
	f.addDirection(direction{tableReceiver, tableIngress, tableDeliver, to, "src"}, tap.Group.Ingress)
}

// direction is one half of a security group. remote is the field of a packet that has the other end's address.
type direction struct {
	track, judge, onward int
	pod, remote          string
}

func (f *flows) addDirection(d direction, rules []nodeapi.Rule) {
	for _, match := range discovery {
		f.add(d.track, 5, d.pod+","+match, "%s", next(d.onward))
	}
	for _, family := range []string{"ip", "ipv6"} {
		f.add(d.track, 4, d.pod+","+family, "ct(zone=%d,table=%d)", f.cookie, d.judge)
	}
	f.add(d.track, 3, d.pod, "drop")
	tracked := fmt.Sprintf("ct_zone=%d,ct_state=+trk-inv", f.cookie)
	f.add(d.judge, 2, tracked+"+est", "%s", next(d.onward))
	f.add(d.judge, 2, tracked+"-est+rel", "%s", next(d.onward))
	if rules == nil {
		rules = []nodeapi.Rule{{}}
	}
	for _, rule := range rules {
		for _, match := range matches(rule, d.remote) {
			f.add(d.judge, 1, tracked+"+new,"+match, "ct(commit,zone=%d),%s", f.cookie, next(d.onward))
		}
	}
}

var protocols = map[string][2]string{"": {"ip", "ipv6"}, "tcp": {"tcp", "tcp6"}, "udp": {"udp", "udp6"}, "icmp": {"icmp", "icmp6"}}

func matches(rule nodeapi.Rule, remote string) (all []string) {
	for family, match := range protocols[rule.Protocol] {
		if rule.Remote.IsValid() {
			if rule.Remote.Addr().Is4() != (family == 0) {
				continue
			}
			match += fmt.Sprintf(",%s_%s=%s", []string{"nw", "ipv6"}[family], remote, rule.Remote.Masked())
		}
		if rule.LastPort == 0 {
			all = append(all, match)
			continue
		}
		for _, block := range portBlocks(rule.FirstPort, rule.LastPort) {
			all = append(all, fmt.Sprintf("%s,tp_dst=%#x/%#x", match, block.first, block.mask))
		}
	}
	return all
}

type portBlock struct{ first, mask uint16 }

// portBlocks covers a range with aligned powers of two, since OpenFlow matches only by masks.
func portBlocks(first, last uint16) (blocks []portBlock) {
	for port := uint32(first); port <= uint32(last); {
		size := uint32(1) << min(bits.TrailingZeros32(port), bits.Len32(uint32(last)-port+1)-1)
		blocks = append(blocks, portBlock{uint16(port), ^uint16(size - 1)})
		port += size
	}
	return blocks
}
