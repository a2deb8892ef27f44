package move

import (
	"errors"

	"fastiov/packages/internal/moving"
)

// hold keeps a pod's addresses from new pods: until a sandbox ends or, with none, until they are released.
// It returns how to undo that, even with an error.
func (n Node) hold(guest moving.Guest, pod, sandboxID string) (undo func(), err error) {
	var added, replaced []moving.Hold
	for _, prefix := range guest.Interface.Addresses {
		hold := moving.Hold{Address: prefix.Addr(), Network: guest.Network, Pod: pod, SandboxID: sandboxID}
		// One that is damaged is replaced for good.
		if before, damaged := n.Holds.Find(hold.Network, hold.Address); before == nil {
			added = append(added, hold)
		} else if damaged == nil {
			replaced = append(replaced, *before)
		}
		err = errors.Join(err, n.Holds.Put(hold))
	}
	// `fastiovctl addresses` shows one that stays.
	return func() {
		for _, hold := range added {
			_ = n.Holds.Remove(hold)
		}
		for _, hold := range replaced {
			_ = n.Holds.Put(hold)
		}
	}, err
}
