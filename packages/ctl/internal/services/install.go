package services

import "fastiov/packages/internal/config"

const installFile = "/run/systemd/system/fastiov-install.service.d/50-node-toml.conf"

func installFiles(h config.Host) files { return switchOn(installFile, "install.disk", h.Install.Disk) }
