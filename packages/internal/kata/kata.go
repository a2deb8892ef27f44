// Package kata reads the settings that users of Kata Containers have: its configuration files, and a pod's annotations.
package kata

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/nodeapi"
)

// Folder holds configuration.toml and config.d.
const Folder = "/etc/kata-containers"

// Settings are those that a guest follows. A size of 0 is left to node.toml.
type Settings struct {
	nodeapi.Tuning
	DefaultMemory          int64
	DefaultVCPUs, MaxVCPUs int
	// AskedMemory and AskedVCPUs are a pod's own annotations, which count even beside its limits.
	AskedMemory int64
	AskedVCPUs  int
	// EnabledAnnotations are patterns for the names of the hypervisor's.
	EnabledAnnotations []string
	// Files were read, in this order. Ineffective lists what they set in vain.
	Files, Ineffective []string
}

// entry is a key's last value.
type entry struct {
	file  string
	value any
}

// Load reads a folder, which need not exist. Its error lists the mistakes, one on each line.
func Load(folder string) (Settings, error) {
	s := Settings{EnabledAnnotations: []string{"enable_iommu", "kernel_params", "kernel_verity_params"}}
	dropIns, _ := filepath.Glob(filepath.Join(folder, "config.d/*.toml")) // The pattern is well formed.
	entries := map[string]entry{}
	for _, file := range append([]string{filepath.Join(folder, "configuration.toml")}, dropIns...) {
		switch err := readFile(file, entries); {
		case err == nil:
			s.Files = append(s.Files, file)
		case !errors.Is(err, fs.ErrNotExist):
			return Settings{}, err
		}
	}
	var mistakes []error
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := s.set(name, entries[name].value); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %s: %w", entries[name].file, name, err))
		}
	}
	return s, errors.Join(mistakes...)
}

func readFile(file string, entries map[string]entry) error {
	text, err := config.ReadFile(file)
	if err == nil {
		text, err = config.Decode(file, text)
	}
	if err != nil {
		return err
	}
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		line := 1
		if decoding, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = decoding.Position()
		}
		return fmt.Errorf("%s:%d: not valid TOML: %.200s", file, line, strings.TrimPrefix(err.Error(), "toml: "))
	}
	collect(file, nil, document, entries)
	return nil
}

// collect names each key as its annotation is: [hypervisor.qemu] is "hypervisor", and [agent.kata] "agent".
func collect(file string, path []string, table map[string]any, entries map[string]entry) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		inner, isTable := table[name].(map[string]any)
		switch {
		case isTable && len(path) == 1 && (path[0] == "hypervisor" || path[0] == "agent"):
			collect(file, path, inner, entries)
		case isTable && len(path) == 0:
			collect(file, []string{name}, inner, entries)
		default:
			entries[fmt.Sprintf("%.100s", strings.Join(append(path, name), "."))] = entry{file, table[name]}
		}
	}
}
