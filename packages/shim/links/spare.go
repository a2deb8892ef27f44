package links

import (
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/jail"
)

// Spare is a tap that a warm guest has, for a link that is not known yet. It waits in a network namespace of its own.
type Spare struct {
	Tap       *os.File
	Namespace *os.File
	name      string
}

// NewSpare makes the tap and its namespace.
func NewSpare() (*Spare, error) {
	s := &Spare{}
	err := jail.OnSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			s.Namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		if err == nil {
			s.Tap, s.name, err = openTap()
		}
		return err
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("making a spare link: %w", err)
	}
	return s, nil
}

// Mirror is Link.Mirror with this tap, which moves to the link's namespace.
func (s *Spare) Mirror(l Link, namespacePath string) error {
	namespace, err := os.Open(namespacePath)
	if err != nil {
		return err
	}
	defer namespace.Close()
	err = jail.InNetwork(s.Namespace, func() error {
		tap, err := netlink.LinkByName(s.name)
		if err != nil {
			return err
		}
		return netlink.LinkSetNsFd(tap, int(namespace.Fd()))
	})
	if err == nil {
		err = jail.InNetwork(namespace, func() error { return l.join(s.name) })
	}
	if err != nil {
		return fmt.Errorf("carrying %s into the guest: %w", l.Name, err)
	}
	return nil
}

// Close leaves the tap and the namespace to whoever else has them.
func (s *Spare) Close() {
	if s != nil {
		_ = errors.Join(s.Tap.Close(), s.Namespace.Close())
	}
}
