package machine

import (
	"context"
	"embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	//go:embed node/etc
	nodeFiles embed.FS
	//go:embed ssh_config
	sshConfigText string
)

// labTimeouts suit a node that runs tens of times slower than hardware.
const labTimeouts = "[timeouts]\nstart = \"10m\"\ncall = \"5m\"\nhang = \"20m\"\n"

// writeCredentials makes an SSH key, and the systemd credentials that turn the shipped image into a lab
// node. It returns their names.
func (l *Lab) writeCredentials(ctx context.Context, config []byte) ([]string, error) {
	if _, err := run(l.tool(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", l.file(sshKey))); err != nil {
		return nil, fmt.Errorf("making an SSH key: %w", err)
	}
	publicKey, err := os.ReadFile(l.path(l.file(sshKey) + ".pub"))
	if err != nil {
		return nil, err
	}
	access := strings.NewReplacer("ADDRESS", l.Address(), "FOLDER", l.file(".")).Replace(sshConfigText)
	if err := os.WriteFile(l.path(l.file(sshConfig)), []byte(access), 0o600); err != nil {
		return nil, err
	}
	tmpfiles, err := nodeTmpfiles()
	if err != nil {
		return nil, err
	}
	credentials := map[string][]byte{
		"fastiov.node.toml":        withTimeouts(config),
		"network.network.10-lab":   fmt.Appendf(nil, "[Match]\nMACAddress=%s\n\n[Network]\nAddress=%s/24\nGateway=%s\n", l.managementMAC(), l.Address(), Gateway),
		"ssh.authorized_keys.root": publicKey,
		"tmpfiles.extra":           tmpfiles,
	}
	if err := os.Mkdir(l.path(l.file(credentialDir)), 0o700); err != nil {
		return nil, err
	}
	for name, content := range credentials {
		if err := os.WriteFile(l.path(path.Join(l.file(credentialDir), name)), content, 0o600); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(credentials)), nil
}

// nodeTmpfiles returns the tmpfiles.d lines that write node/etc over the node's /etc.
func nodeTmpfiles() (lines []byte, err error) {
	err = fs.WalkDir(nodeFiles, "node", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := nodeFiles.ReadFile(name)
		lines = fmt.Appendf(lines, "f+~ %s 0644 root root - %s\n",
			strings.TrimPrefix(name, "node"), base64.StdEncoding.EncodeToString(content))
		return err
	})
	return lines, err
}

// withTimeouts adds the lab's timeouts to a node.toml that has none. They go last, so that the node's errors
// give the user's line numbers. A file that isn't TOML is left for the node to refuse.
func withTimeouts(config []byte) []byte {
	var tables map[string]any
	if toml.Unmarshal(config, &tables) != nil || tables["timeouts"] != nil {
		return config
	}
	if len(config) == 0 {
		return []byte(labTimeouts)
	}
	return slices.Concat(config, []byte("\n"+labTimeouts))
}
