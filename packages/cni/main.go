// Command fastiov is the CNI plugin that gives a pod a VF. It is a thin client of the node daemon.
package main

import (
	"os"
	"runtime"
	"time"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"
	"golang.org/x/sys/unix"

	"fastiov/packages/cni/internal/plugin"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/timeline"
)

func main() {
	// The IPAM plugin inherits this thread's timer slack. It is built on a stock Go, whose monitor would wake every 20 µs.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(5*time.Millisecond), 0, 0, 0)
	p := plugin.Plugin{
		Dial:     nodeapi.Dial,
		Timeline: timeline.Of,
		Folders:  []string{"/etc/cni/fastiov.d", "/etc/cni/net.d"},
		Stdout:   os.Stdout,
	}
	skel.PluginMainFuncs(p.Funcs(), version.PluginSupports("0.3.1", "0.4.0", "1.0.0", "1.1.0"), "CNI plugin fastiov")
}
