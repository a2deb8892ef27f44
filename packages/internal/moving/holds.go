package moving

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/atomicfile"
)

// Holds is the folder of the addresses that no new pod may get, since a pod that has moved has them. IPAM does not know that.
type Holds string

// LocalHolds outlasts a reboot.
const LocalHolds Holds = "/var/lib/fastiov/addresses"

// Hold keeps one address of one network.
type Hold struct {
	Address netip.Addr `json:"address"`
	Network string     `json:"network"`
	// Pod is NAMESPACE/NAME.
	Pod string `json:"pod"`
	// SandboxID is set while the pod is on this node. The hold ends with that sandbox.
	SandboxID string `json:"sandbox_id"`
}

// CNI allows no slash in a network's name.
func (h Holds) path(network string, address netip.Addr) string {
	return filepath.Join(string(h), address.String()+"@"+filepath.Base(network))
}

// Put adds or replaces a hold.
func (h Holds) Put(hold Hold) error {
	text, err := json.Marshal(hold)
	if err = errors.Join(err, os.MkdirAll(string(h), 0o700)); err != nil {
		return err
	}
	return atomicfile.Persist(h.path(hold.Network, hold.Address), text)
}

// Reclaim has the holds of a guest that did not leave after all end with its sandbox.
func (h Holds) Reclaim(guest Guest, sandboxID string) (err error) {
	for _, prefix := range guest.Interface.Addresses {
		if hold, damaged := h.Find(guest.Network, prefix.Addr()); damaged == nil && hold != nil && hold.SandboxID == "" {
			hold.SandboxID = sandboxID
			err = errors.Join(err, h.Put(*hold))
		}
	}
	return err
}

// Remove succeeds if there is no such hold.
func (h Holds) Remove(hold Hold) error { return os.RemoveAll(h.path(hold.Network, hold.Address)) }

// Find returns nil if an address is not held.
func (h Holds) Find(network string, address netip.Addr) (*Hold, error) {
	return readHold(h.path(network, address))
}

func readHold(path string) (*Hold, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	hold := new(Hold)
	if err == nil {
		err = json.Unmarshal(text, hold)
	}
	return hold, err
}

// All lists the holds.
func (h Holds) All() ([]Hold, error) {
	holds := []Hold{}
	entries, err := os.ReadDir(string(h))
	if errors.Is(err, fs.ErrNotExist) {
		return holds, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if hold, unreadable := readHold(filepath.Join(string(h), entry.Name())); unreadable != nil {
			err = errors.Join(err, unreadable)
		} else if hold != nil {
			holds = append(holds, *hold)
		}
	}
	return holds, err
}
