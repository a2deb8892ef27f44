// Command fastiov is the CNI plugin that gives a pod a VF. It is a thin client of the node daemon.
package main

import (
	"os"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"

	"fastiov/packages/cni/internal/plugin"
	"fastiov/packages/internal/moving"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

func main() {
	p := plugin.Plugin{
		Dial:      nodeapi.Dial,
		Timeline:  timeline.Of,
		Folders:   []string{"/etc/cni/fastiov.d", "/etc/cni/net.d"},
		DANFolder: "/run/kata-containers/dans",
		Desk:      moving.LocalDesk,
		Holds:     moving.LocalHolds,
		Stdout:    os.Stdout,
	}
	skel.PluginMainFuncs(p.Funcs(), version.PluginSupports("0.3.1", "0.4.0", "1.0.0", "1.1.0"), "CNI plugin fastiov")
}
