// The shim is containerd's runtime for FastIOV pods. One process serves a pod's sandbox and all its containers.
package main

import (
	"context"
	"runtime/debug"

	"github.com/containerd/containerd/v2/pkg/shim"
	"github.com/containerd/containerd/v2/pkg/shutdown"
	"github.com/containerd/containerd/v2/plugins"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"
	"golang.org/x/sys/unix"

	"fastiov/packages/shim/service"
)

func main() {
	registry.Register(&plugin.Registration{
		Type:     plugins.TTRPCPlugin,
		ID:       "fastiov",
		Requires: []plugin.Type{plugins.EventPlugin, plugins.InternalPlugin},
		InitFn:   newService,
	})
	shim.RunShim(context.Background(), launcher{}, func(config *shim.Config) {
		config.NoReaper, config.NoSubreaper = true, true
	})
}

// collectLazily overrides containerd's shim package, which would collect garbage several times in each start.
// That package also frees memory twice a minute, so an idle shim stays small.
func collectLazily() { debug.SetGCPercent(200) }

func newService(init *plugin.InitContext) (any, error) {
	collectLazily()
	// QEMU must not inherit the socket on which containerd gives orders.
	unix.CloseOnExec(listenerDescriptor)
	publisher, err := init.GetByID(plugins.EventPlugin, "publisher")
	if err != nil {
		return nil, err
	}
	exit, err := init.GetByID(plugins.InternalPlugin, "shutdown")
	if err != nil {
		return nil, err
	}
	return service.New(init.Context, publisher.(shim.Publisher), exit.(shutdown.Service)), nil
}
