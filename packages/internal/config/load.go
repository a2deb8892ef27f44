package config

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/spelling"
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
	text, err := ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	return Parse(path, text)
}

// Read returns the text of a node.toml or, if it is too large, just enough for Parse to refuse it.
func Read(from io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(from, maxFileSize+1)) }

// ReadFile is Read for a file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(file)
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
	for _, path := range append([]string{lastGoodPath}, keptByVersions(lastGoodPath)...) {
		if c, err := Load(path); err == nil {
			return c, refused
		}
	}
	return Default(), refused
}

// PathOfVersion is where one release keeps its own last good configuration. After a rollback, both node.toml
// and the common file may have keys that only the later release knows.
func PathOfVersion(lastGoodPath, version string) string { return lastGoodPath + "." + version }

// keptByVersions lists the latest release's file first.
func keptByVersions(lastGoodPath string) []string {
	paths, _ := filepath.Glob(PathOfVersion(lastGoodPath, "[0-9]*")) // The pattern is well formed.
	prefix := len(PathOfVersion(lastGoodPath, ""))
	slices.SortFunc(paths, func(a, b string) int { return spelling.CompareVersions(b[prefix:], a[prefix:]) })
	return paths
}

// KeepOnlyVersions removes the last good configurations of all other releases.
func KeepOnlyVersions(lastGoodPath string, versions []string) (err error) {
	for _, path := range keptByVersions(lastGoodPath) {
		if !slices.Contains(versions, strings.TrimPrefix(path, PathOfVersion(lastGoodPath, ""))) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// Adopt is InForce for the programs that apply a configuration: it logs a refusal, and keeps an
// accepted configuration as the last good one.
func Adopt(path, lastGoodPath string) Config {
	c, refused := InForce(path, lastGoodPath)
	if refused != nil {
		slog.Error("the configuration is refused, and the last good one stays in force", "error", refused)
		return c
	}
	if err := Keep(c, lastGoodPath); err != nil {
		slog.Warn("the configuration could not be kept as the last good one", "error", err)
	}
	return c
}

// Keep makes c the last good configuration.
func Keep(c Config, lastGoodPath string) error {
	if kept, err := os.ReadFile(lastGoodPath); err == nil && string(kept) == c.String() {
		return nil
	}
	return atomicfile.Write(lastGoodPath, []byte(c.String()))
}
