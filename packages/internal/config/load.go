package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"fastiov/packages/internal/atomicfile"
)

const (
	// Path is the node's configuration file. A node works without it.
	Path = "/etc/fastiov/node.toml"
	// LastGoodPath keeps the last configuration that was accepted, across reboots.
	LastGoodPath = "/var/lib/fastiov/last-good.toml"

	maxFileSize = 1 << 20
)

// Load reads a file. Its error lists the mistakes, one on each line.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxFileSize {
		return Config{}, fmt.Errorf("%s: larger than 1 MiB, which no node.toml is", path)
	}
	return Parse(path, text)
}

// InForce returns the configuration to run with. If the file at path is refused, it says why, and
// returns the last good configuration, or the default if there never was one.
func InForce(path, lastGoodPath string) (c Config, refused error) {
	c, refused = Load(path)
	switch {
	case refused == nil:
		return c, nil
	case errors.Is(refused, fs.ErrNotExist):
		return Default(), nil
	}
	if c, err := Load(lastGoodPath); err == nil {
		return c, refused
	}
	return Default(), refused
}

// Adopt is InForce for the programs that apply a configuration: it logs a refusal, and keeps an
// accepted configuration as the last good one.
func Adopt(path, lastGoodPath string) Config {
	c, refused := InForce(path, lastGoodPath)
	if refused != nil {
		slog.Error("the configuration is refused, and the last good one stays in force", "error", refused)
		return c
	}
	if kept, err := os.ReadFile(lastGoodPath); err != nil || string(kept) != c.String() {
		if err := atomicfile.Write(lastGoodPath, []byte(c.String())); err != nil {
			slog.Warn("the configuration could not be kept as the last good one", "error", err)
		}
	}
	return c
}
