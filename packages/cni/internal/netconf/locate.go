package netconf

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Label names a network for an error, with its file if that is in one of the folders. The runtime
// passes a plugin the configuration's text, and not where it came from.
func Label(network string, folders []string) string {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			path := filepath.Join(folder, entry.Name())
			if !slices.Contains([]string{".conflist", ".conf", ".json"}, filepath.Ext(path)) {
				continue
			}
			var file struct{ Name string }
			if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &file) == nil && file.Name == network {
				return fmt.Sprintf("network %q in %s", network, path)
			}
		}
	}
	return fmt.Sprintf("network %q", network)
}
