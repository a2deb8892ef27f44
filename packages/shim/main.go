// The shim is containerd's runtime for FastIOV pods. One process serves a pod's sandbox and all its containers.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/containerd/containerd/v2/pkg/shim"

	"fastiov/packages/internal/handover"
	"fastiov/packages/shim/service"
)

func main() {
	var err error
	switch {
	case len(os.Args) == 4 && (os.Args[1] == handover.Command || os.Args[1] == handover.DedicatedCommand):
		err = serve(os.Args[2], os.NewFile(handover.ListenerDescriptor, "socket"), service.Options{Dedicated: os.Args[1] == handover.DedicatedCommand})
	case len(os.Args) == 2 && os.Args[1] == handover.WarmCommand:
		err = standBy()
	default:
		shim.RunShim(context.Background(), actions{}, func(config *shim.Config) {
			config.NoReaper, config.NoSubreaper = true, true
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "shim:", err)
		os.Exit(1)
	}
}
