// Package deviceplugin offers the pools to kubelet as resources, as the SR-IOV device plugin would.
//
// Each resource has a socket in the folder that kubelet watches. So kubelet finds it again after either has restarted.
package deviceplugin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/pcidp"
	"fastiov/packages/node/internal/daemon"
)

// The folders of a real node.
const (
	Registry   = "/var/lib/kubelet/plugins_registry"
	InfoFolder = "/run/k8s.cni.cncf.io/devinfo/dp"
)

// Plugin is all that the resources are made from.
type Plugin struct {
	Offers   func() []daemon.Offer
	Identify func(device.VF) device.Identity
	Pools    []config.Pool
	// ConfigPath is that of a config.json, which takes the place of the pools' own resources if it exists.
	ConfigPath           string
	Registry, InfoFolder string
	// Interval is how long a change of health, pools or config.json may go unseen.
	Interval time.Duration
}

// Run serves until ctx ends.
func (p Plugin) Run(ctx context.Context) {
	// Those of a daemon that was killed.
	stale, _ := filepath.Glob(filepath.Join(p.Registry, socketPrefix+"*"))
	for _, socket := range stale {
		_ = os.Remove(socket)
	}
	served, said := map[string]*resource{}, ""
	for ctx.Err() == nil {
		if err := p.update(served); err != nil && err.Error() != said {
			said = err.Error()
			slog.Error("kubelet is not offered all that it should be", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(p.Interval):
		}
	}
	for _, r := range served {
		r.stop()
	}
}

func (p Plugin) update(served map[string]*resource) error {
	stock, failures := p.sort()
	for name, r := range served {
		if stock[name] == nil {
			r.stop()
			delete(served, name)
		}
	}
	for name, offers := range stock {
		if r := served[name]; r != nil {
			r.set(offers)
		} else if r, err := serve(p, name, offers); err != nil {
			failures = errors.Join(failures, err)
		} else {
			served[name] = r
		}
	}
	return failures
}

// sort gives each VF to the first resource that selects it.
func (p Plugin) sort() (map[string][]daemon.Offer, error) {
	listed, err := pcidp.Load(p.ConfigPath)
	stock := map[string][]daemon.Offer{}
	for _, offer := range p.Offers() {
		name := p.resourceOf(offer.Pool)
		// config.json has no way to select a mediated device.
		if listed != nil && !offer.IsMediated() {
			identity := p.Identify(offer.VF)
			i := slices.IndexFunc(listed, func(r pcidp.Resource) bool { return r.Selects(identity) })
			if i < 0 {
				continue
			}
			if name = listed[i].Name; listed[i].ExcludeTopology {
				offer.NUMANode = device.AnyNode
			}
		}
		stock[name] = append(stock[name], offer)
	}
	for _, resource := range listed {
		if stock[resource.Name] == nil {
			err = errors.Join(err, fmt.Errorf("%s: %s has no VF: its selectors match none that an earlier resource has left", p.ConfigPath, resource.Name))
		}
	}
	return stock, err
}

// resourceOf puts all automatic pools together, since their names differ from node to node.
func (p Plugin) resourceOf(pool string) string {
	const domain = "fastiov.io/"
	switch i := slices.IndexFunc(p.Pools, func(configured config.Pool) bool { return configured.Name == pool }); {
	case i < 0:
		return domain + "vf"
	case p.Pools[i].Resource != "":
		return p.Pools[i].Resource
	}
	return domain + strings.TrimRight(strings.ReplaceAll(pool, ":", "-"), "_.-")
}
