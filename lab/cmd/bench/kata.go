package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fastiov/lab/internal/registry"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const (
	kataVariant = "kata"
	// kataBaseMiB is the least that Kata gives a guest besides its pod's limit.
	kataBaseMiB = 256
	// kataDropIn sizes a guest at its start, and waits as long as emulation needs.
	kataDropIn = `[hypervisor.qemu]
default_memory = %d
kernel_params = "%s agent.hotplug_timeout=500"
[agent.kata]
dial_timeout = 500
[runtime]
create_container_timeout = 500
static_sandbox_resource_mgmt = true
`
)

// withKata gives upstream Kata each of fastiov's loads.
func (e experiment) withKata() experiment {
	e.trials = slices.Clone(e.trials)
	for _, t := range e.trials {
		if t.Variant == "fastiov" {
			e.trials = append(e.trials, trial{Variant: kataVariant, load: t.load})
		}
	}
	return e
}

// openWithKata gives a lab node the one Kata extension in a folder, as the handler kata-upstream.
func openWithKata(folder string) opener {
	return func(ctx context.Context, e experiment) (*site, error) {
		files, _ := filepath.Glob(filepath.Join(folder, "kata_*")) // A bad pattern matches nothing.
		if len(files) != 3 {
			return nil, fmt.Errorf("%s must hold the three files of one signed Kata extension, and has %d", folder, len(files))
		}
		s, err := openLab(ctx, e)
		if err != nil {
			return nil, err
		}
		if err := s.installKata(ctx, files); err != nil {
			return nil, errors.Join(err, s.close(context.WithoutCancel(ctx)))
		}
		return s, nil
	}
}

func (s *site) installKata(ctx context.Context, files []string) error {
	for _, path := range files {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = s.Run(ctx, "install -D /dev/stdin /var/lib/fastiov/extensions/"+node.Quote(filepath.Base(path)), file)
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	// Kata needs a pause image.
	images, err := registry.New(".", func(string, string) registry.Image { return registry.Image{} })
	if err != nil {
		return err
	}
	address, err := s.Shell.(*machine.Lab).Serve(0, images)
	if err != nil {
		return err
	}
	version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(files[0]), "kata_"), ".SHA256SUMS")
	s.Config = fmt.Sprintf("%s\n[kata]\nupstream = %q", node.LabTimeouts, version)
	_, err = s.Run(ctx, registry.Use(address)+fmt.Sprintf(`
		sed 's/"type": "fastiov",/& "dan": true,/' %s >/etc/cni/kata-upstream.d/50-kata.conflist
		fastiovctl config apply -; fastiovctl merge-kata
		params=$(sed -n 's/^kernel_params *= *"\(.*\)"/\1/p' /usr/lib/kata-upstream/configuration.toml)
		printf %s %d "$params" >/etc/kata-upstream.d/90-bench.toml`, node.NetworkFile, node.Quote(kataDropIn), kataBaseMiB),
		strings.NewReader(fmt.Sprintf("%s\n[memory]\nhuge_pages = %q", s.Config, s.hugePages)))
	return err
}
