// Command fastiovctl shows the state of a FastIOV node, and what is wrong with it.
package main

import (
	"os"

	"fastiov/packages/ctl/internal/command"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
)

func main() {
	node := command.Node{
		Dial: nodeapi.Dial, Host: device.Local(), Timeline: timeline.Of, Templates: template.Local(),
		ConfigPath: config.Path, LastGoodPath: config.LastGoodPath, OSRelease: "/etc/os-release",
	}
	os.Exit(node.Run(os.Args[1:], os.Stdout, os.Stderr))
}
