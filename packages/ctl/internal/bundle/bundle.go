// Package bundle gathers what a bug report needs into one archive, without the node's secrets.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fastiov/packages/internal/config"
)

// Nothing here shows a container's environment or its logs, which are its tenant's.
var commands = map[string]string{
	"status.json": "fastiovctl status --json", "check.txt": "fastiovctl check", "vfs.json": "fastiovctl vfs --json",
	"networks.json": "fastiovctl networks --json",
	"pods.json":     "fastiovctl pods --json", "timeline.json": "fastiovctl timeline --json", "update.json": "fastiovctl update status --json",
	"units.txt": "systemctl list-units --all --no-pager", "boots.txt": "journalctl --list-boots --no-pager", "bootctl.txt": "bootctl status --no-pager",
	"journal.txt":           "journalctl --boot --lines=20000 --output=short-iso-precise --no-pager",
	"journal-last-boot.txt": "journalctl --boot=-1 --lines=5000 --output=short-iso-precise --no-pager",
	"kernel.txt":            "dmesg", "links.txt": "ip -details -statistics address", "routes.txt": "ip route show table all",
	"disks.txt": "lsblk --output NAME,SIZE,MODEL,PARTLABEL,FSUSE%,MOUNTPOINT", "cpu.txt": "lscpu", "sandboxes.txt": "crictl pods",
	"firewall.txt": "nft list ruleset",
}

var filePatterns = []string{
	"/usr/share/fastiov/manifest", "/proc/cmdline", "/proc/meminfo", "/proc/interrupts", "/proc/bus/pci/devices",
	"/sys/class/dmi/id/product_name", "/sys/class/dmi/id/bios_version",
	"/var/lib/systemd/pstore/*/*/dmesg.txt", "/var/lib/systemd/pstore/*/dmesg.txt", "/var/lib/systemd/pstore/dmesg*",
}

// Node is what a bundle is gathered from.
type Node struct {
	// Root comes before every path.
	Root   string
	Config config.Config
	Output func(ctx context.Context, command ...string) (string, error)
}

// Write writes a compressed tar archive. What can't be had is there as its error, since a broken node is the point.
func (n Node) Write(ctx context.Context, to io.Writer) error {
	files := map[string]string{"node.toml": n.Config.Redacted().String()}
	for name, command := range commands {
		ctx, cancel := context.WithTimeout(ctx, 2*n.Config.Timeouts.Call)
		output, err := n.Output(ctx, strings.Fields(command)...)
		cancel()
		files[name] = textOr(output, err)
	}
	for _, pattern := range filePatterns {
		paths, _ := filepath.Glob(n.Root + pattern) // The patterns are well formed.
		for _, path := range paths {
			text, err := os.ReadFile(path)
			files["files"+strings.TrimPrefix(path, n.Root)] = textOr(string(text), err)
		}
	}
	scrub, compressed := scrubber(n.Config), gzip.NewWriter(to)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := scrub(files[name])
		if err := archive.WriteHeader(&tar.Header{Name: "fastiov-support/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, text); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func textOr(text string, err error) string {
	if err != nil {
		return fmt.Sprintln(err)
	}
	return text
}
