// Package extension merges signed system extensions into /usr. Each boot verifies one again before it is merged.
package extension

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/ctl/internal/lock"
	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/internal/config"
)

// Store keeps the files. systemd-sysext does not look there.
const Store = "/var/lib/fastiov/extensions"

// Node is a machine that takes extensions from its update.source.
type Node struct {
	// Root comes before every path.
	Root   string
	Config config.Config
	Run    func(ctx context.Context, command ...string) error
}

// Merged says whether a version of an extension is in /usr.
func (n Node) Merged(name, version string) bool {
	text, _ := os.ReadFile(n.Root + "/usr/lib/extension-release.d/extension-release." + name)
	return strings.Contains(string(text), "\nSYSEXT_VERSION_ID="+version+"\n")
}

// Merge downloads a version if the node lacks it, and puts it in place of any other.
func (n Node) Merge(ctx context.Context, name, version string) error {
	store, stem := n.Root+Store, name+"_"+version
	link := n.Root + "/run/extensions/" + name + ".raw"
	if err := errors.Join(os.MkdirAll(store, 0o700), os.MkdirAll(filepath.Dir(link), 0o755)); err != nil {
		return err
	}
	unlock, err := lock.Take(store, nil)
	if err != nil {
		return err
	}
	defer unlock()
	if n.Merged(name, version) {
		return nil
	}
	if err := n.obtain(ctx, store, stem); err != nil {
		return fmt.Errorf("the extension %s %s: %w", name, version, err)
	}
	if err := errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(store, stem+".raw"), link)); err != nil {
		return err
	}
	if err := n.Run(ctx, "systemd-sysext", "refresh", "--no-reload"); err != nil {
		return err
	}
	if !n.Merged(name, version) {
		return fmt.Errorf("%s.raw is signed, but is not the extension %s %s", stem, name, version)
	}
	return removeOthers(store, name, stem)
}

func (n Node) obtain(ctx context.Context, store, stem string) error {
	keys, err := os.ReadFile(n.Root + release.KeysPath)
	if err != nil {
		return err
	}
	kept := release.Source{Location: store, Keys: keys, Config: n.Config}
	if err = kept.VerifyExtension(ctx, stem); err == nil {
		return nil
	}
	source := kept
	if source.Location = n.Config.Host.Update.Source; source.Location == "" {
		return fmt.Errorf("%w; put its three files there, or set update.source", err)
	}
	// A loop device may still have the old file, which must not change under it.
	image := filepath.Join(store, stem+".raw")
	if err := os.RemoveAll(image); err != nil {
		return err
	}
	if err := source.CopyExtension(ctx, stem, store); err != nil {
		return errors.Join(err, os.RemoveAll(image))
	}
	return kept.VerifyExtension(ctx, stem)
}

func removeOthers(store, name, stem string) (err error) {
	files, _ := filepath.Glob(filepath.Join(store, name+"_*")) // The pattern is well formed.
	for _, file := range files {
		if rest := strings.TrimPrefix(filepath.Base(file), stem); rest != ".raw" && !strings.HasPrefix(rest, ".SHA256SUMS") {
			err = errors.Join(err, os.Remove(file))
		}
	}
	return err
}
