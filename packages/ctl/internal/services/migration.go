package services

import (
	"crypto/sha256"
	"fmt"

	"fastiov/packages/internal/config"
)

const migrationFile = "/run/systemd/system/fastiov-migration.service.d/50-node-toml.conf"

func migrationFiles(h config.Host) files {
	if h.Migration.Listen == "" {
		return nil
	}
	// A digest, since any user can read a drop-in.
	return switchOn(migrationFile, "the digest of [migration]", fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, h.Migration, h.Kubernetes.On()))))
}
