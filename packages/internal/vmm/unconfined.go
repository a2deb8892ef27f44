//go:build unconfined

package vmm

import "fastiov/packages/internal/jail"

// jail leaves QEMU root's. Only the lab has this build, as a baseline and a control.
func (Config) jail(uint32) (*jail.Jail, error) { return nil, nil }
