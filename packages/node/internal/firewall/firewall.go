// Package firewall tells the node's nftables rules which MACs are those of pods.
package firewall

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/google/nftables"

	"fastiov/packages/internal/nodeapi"
)

// perMessage keeps a list within the 64 KiB of a netlink attribute.
const perMessage = 1000

// Pods is the rules' set. It serves one caller at a time.
type Pods struct {
	// conn is kept, since closing one waits for an RCU grace period.
	conn *nftables.Conn
}

// Replace makes macs the set's only members, in one transaction.
func (p *Pods) Replace(macs []net.HardwareAddr) error {
	err := p.replace(macs)
	if err == nil {
		return nil
	}
	if p.conn != nil {
		// It may hold replies that were not read.
		err, p.conn = errors.Join(err, p.conn.CloseLasting()), nil
	}
	return fmt.Errorf("the firewall can't be given the pods' MACs; `systemctl restart fastiov-firewall` puts its table back: %w", err)
}

func (p *Pods) replace(macs []net.HardwareAddr) (err error) {
	if p.conn == nil {
		if p.conn, err = nftables.New(nftables.AsLasting()); err != nil {
			return err
		}
	}
	set := &nftables.Set{Table: &nftables.Table{Family: nftables.TableFamilyINet, Name: nodeapi.FirewallTable}, Name: nodeapi.FirewallSet}
	p.conn.FlushSet(set)
	for some := range slices.Chunk(macs, perMessage) {
		var members []nftables.SetElement
		for _, mac := range some {
			members = append(members, nftables.SetElement{Key: mac})
		}
		if err := p.conn.SetAddElements(set, members); err != nil {
			return err
		}
	}
	return p.conn.Flush()
}
