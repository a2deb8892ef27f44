package services

import (
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/config"
)

// files maps a path to its text.
type files map[string]string

func (f files) needs(path string) bool {
	for name := range f {
		if name == path || strings.HasPrefix(name, path+"/") {
			return true
		}
	}
	return false
}

// write brings a service's files up to date, and removes those that it no longer has.
func (s System) write(service service, h config.Host) (changed bool, _ error) {
	want := service.render(h)
	// After a typing mistake, DHCP on the other ports is the only way left to the node.
	if want[unusedFile] != "" && len(s.presentPorts(h.Management)) == 0 {
		delete(want, unusedFile)
	}
	for path, text := range want {
		if have, err := os.ReadFile(s.Root + path); err == nil && string(have) == text {
			continue
		}
		if err := writeFile(s.Root+path, []byte(text), service.private); err != nil {
			return changed, err
		}
		changed = true
	}
	for _, pattern := range service.owns {
		matches, _ := filepath.Glob(s.Root + pattern) // The patterns are well formed.
		for _, path := range matches {
			if want.needs(strings.TrimPrefix(path, s.Root)) {
				continue
			}
			if err := os.RemoveAll(path); err != nil {
				return changed, err
			}
			changed = true
		}
	}
	return changed, nil
}

func writeFile(path string, text []byte, private bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Write(path, text); err != nil || private {
		return err
	}
	return os.Chmod(path, 0o644)
}

// switchOn is for a unit that reads node.toml itself. Its drop-in only lets it start, and start again for another value.
func switchOn(dropIn, key, value string) files {
	if value == "" {
		return nil
	}
	return files{dropIn: "# " + key + " is \"" + value + "\"\n"}
}
