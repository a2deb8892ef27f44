package plugin

import (
	"cmp"
	"context"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
)

// followMTU gives the link the MTU that a tap came with. That takes RTNL, so it makes no change that it need not.
func (d *dummy) followMTU(asked, got int) error {
	const usualMTU = 1500
	if got == cmp.Or(asked, usualMTU) {
		return nil
	}
	return d.handle.LinkSetMTU(d.link, got)
}

// servesSoftware is STATUS for a network with a tap or a fallback. The second needs no VF, but must not misspell its pool.
func (c *call) servesSoftware(ctx context.Context) error {
	_, err := nodeapi.ServesSoftware.Call(ctx, c.Dial, c.network.Software.Network)
	if err != nil || c.network.NoDevice {
		return err
	}
	if _, err = nodeapi.Serves.Call(ctx, c.Dial, c.network.Selector); rpc.Code(err) == nodeapi.CodeExhausted {
		return nil
	}
	return err
}
