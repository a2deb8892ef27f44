// The shim is containerd's runtime for FastIOV pods. One process serves a pod's sandbox and all its containers.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/containerd/containerd/v2/pkg/shim"

	"fastiov/packages/shim/handover"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == handover.Command {
		if err := serve(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, "shim:", err)
			os.Exit(1)
		}
		return
	}
	shim.RunShim(context.Background(), actions{}, func(config *shim.Config) {
		config.NoReaper, config.NoSubreaper = true, true
	})
}
