// Command fastiovctl configures and updates a FastIOV node, and shows its state and what is wrong with it.
package main

import (
	"os"

	"fastiov/packages/ctl/internal/command"
	"fastiov/packages/ctl/internal/services"
	"fastiov/packages/ctl/internal/wipe"
	"fastiov/packages/internal/config"
	"fastiov/packages/internal/device"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/template"
	"fastiov/packages/internal/timeline"
	"fastiov/packages/internal/tuned"
)

func main() {
	if wipe.IsExitrd() {
		wipe.Finish()
	}
	node := command.Node{
		Dial: nodeapi.Dial, Host: device.Local(), Timeline: timeline.Of, Templates: template.Local(), Tuned: tuned.Local,
		ConfigPath: config.Path, LastGoodPath: config.LastGoodPath, OSRelease: "/etc/os-release",
		System: services.Local(), Output: services.Output, Credentials: os.Getenv("CREDENTIALS_DIRECTORY"), Stdin: os.Stdin,
		SSHConnection: os.Getenv("SSH_CONNECTION"),
	}
	os.Exit(node.Run(os.Args[1:], os.Stdout, os.Stderr))
}
