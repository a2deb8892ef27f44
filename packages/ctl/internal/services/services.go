// Package services gives node.toml's settings to the system's own services, such as networkd, sshd and containerd.
//
// All that it writes is under /run, and is made again at each boot. So a setting goes when its key does, and a
// release never meets the files of another.
package services

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"fastiov/packages/internal/config"
)

// Folder holds the files that have no place of their own.
const Folder = "/run/fastiov/host"

const appliedPath = Folder + "/applied.json"

// System is what the settings are given to.
type System struct {
	// Root comes before every path.
	Root        string
	Run         func(ctx context.Context, command ...string) error
	SetHostname func(name string) error
	Ports       func() ([]Port, error)
	// RemoveLink succeeds if there is no such link.
	RemoveLink func(name string) error
}

// service is the files of one service, and the sections of node.toml that they come from.
type service struct {
	name string
	// owns has patterns for all the files and folders that render can name.
	owns   []string
	render func(config.Host) files
	// private files are for root alone.
	private bool
	// reload is empty for a service that reads its files each time.
	reload []string
	// unit runs only while the service has files. It is not enabled, as systemd must not load it before its drop-in exists.
	unit string
	// mayWait is set if the unit's start can be held back for long, and so is not waited for.
	mayWait bool
}

var all = []service{
	{name: "ssh", owns: []string{Folder + "/authorized_keys/*"}, render: sshFiles, private: true},
	{name: "time", owns: []string{timeFile}, render: timeFiles, reload: []string{"systemctl", "try-restart", "systemd-timesyncd"}},
	{name: "containerd", owns: containerdPaths, render: containerdFiles, private: true, reload: []string{"systemctl", "try-restart", "containerd"}},
	{name: "kubernetes", owns: []string{kubeletFile}, render: kubeletFiles, unit: "kubelet.service", mayWait: true},
	{name: "kata", owns: []string{kataFile}, render: kataFiles, unit: "fastiov-kata.service"},
	{name: "update", owns: []string{updateFile}, render: updateFiles, unit: "fastiov-update.timer"},
	{name: "metrics", owns: []string{metricsFile}, render: metricsFiles, unit: "fastiov-metrics.service"},
	{name: "migration", owns: []string{migrationFile}, render: migrationFiles, unit: "fastiov-migration.service"},
	{name: "journal", owns: []string{uploadFile, uploadAuthorities}, render: journalFiles, unit: "systemd-journal-upload.service"},
	{name: "install", owns: []string{installFile}, render: installFiles, unit: "fastiov-install.service"},
	{name: "firewall", owns: []string{firewallFile}, render: firewallFiles, reload: []string{"systemctl", "reload-or-restart", "fastiov-firewall"}},
	{name: "switch", owns: []string{switchFile}, render: switchFiles, unit: "fastiov-switch.service"},
	// Last, as it may cut the operator off.
	{name: "management", owns: []string{networkPrefix + "*"}, render: networkFiles, reload: []string{"networkctl", "reload"}},
}

const timeFile = "/run/systemd/timesyncd.conf.d/50-node-toml.conf"

func timeFiles(h config.Host) files {
	if len(h.Time.Servers) == 0 {
		return nil
	}
	return files{timeFile: "[Time]\nNTP=" + strings.Join(h.Time.Servers, " ") + "\n"}
}

func sshFiles(h config.Host) files {
	if len(h.SSH.AuthorizedKeys) == 0 {
		return nil
	}
	return files{Folder + "/authorized_keys/root": strings.Join(h.SSH.AuthorizedKeys, "\n") + "\n"}
}

// Applied returns the settings that the services run with.
func (s System) Applied() (h config.Host) {
	text, _ := os.ReadFile(s.Root + appliedPath) // With none, they run with the defaults.
	_ = json.Unmarshal(text, &h)
	return h
}

// Boot is Apply before any of the services has started.
func (s System) Boot(ctx context.Context, h config.Host) error {
	if len(h.Management.Ports) > 0 {
		// udev loads the ports' drivers, and names them. If it takes too long, the ports that are there must do.
		_ = s.Run(ctx, "udevadm", "settle")
	}
	errs := []error{s.parkOwnBridge(h)}
	for _, service := range all {
		written, err := s.write(service, h)
		if written && service.unit != "" {
			err = errors.Join(err, s.Run(ctx, "systemctl", "start", "--no-block", service.unit))
		}
		errs = append(errs, err)
	}
	if h.Node.Hostname != "" {
		errs = append(errs, s.SetHostname(h.Node.Hostname))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return s.record(h)
}

// Outcome names what Apply changed.
type Outcome struct {
	Applied []string
	// ManagementWaits is set if the management network was left as it is, for the pods' sake.
	ManagementWaits bool
}

// Apply disturbs only the services whose settings have changed. After a failure it can be run again.
func (s System) Apply(ctx context.Context, want config.Host, hasPods bool) (outcome Outcome, _ error) {
	have := s.Applied()
	rewire := !sameLinks(have.Management, want.Management)
	// A port goes down as it joins a bond or changes its MTU, and takes its VFs' link with it.
	if rewire && hasPods {
		want.Management, rewire, outcome.ManagementWaits = have.Management, false, true
	}
	if want.Node.Hostname != have.Node.Hostname {
		static, _ := os.ReadFile(s.Root + "/etc/hostname")
		if err := s.SetHostname(cmp.Or(want.Node.Hostname, strings.TrimSpace(string(static)), "localhost")); err != nil {
			return outcome, fmt.Errorf("setting the host name: %w", err)
		}
		outcome.Applied = append(outcome.Applied, "hostname")
	}
	if err := s.parkOwnBridge(want); err != nil {
		return outcome, err
	}
	for _, service := range all {
		changed, err := s.write(service, want)
		if err == nil && !changed && maps.Equal(service.render(have), service.render(want)) {
			continue
		}
		if err == nil && service.name == "management" && rewire {
			err = s.rewire(ctx, service, want.Management)
		} else if err == nil {
			err = s.reload(ctx, service)
		}
		if err != nil {
			return outcome, fmt.Errorf("applying the settings of %s: %w", service.name, err)
		}
		outcome.Applied = append(outcome.Applied, service.name)
	}
	return outcome, s.record(want)
}

func (s System) reload(ctx context.Context, service service) error {
	switch {
	case service.reload != nil:
		return s.Run(ctx, service.reload...)
	case service.unit == "":
		return nil
	}
	if err := s.Run(ctx, "systemctl", "daemon-reload"); err != nil {
		return err
	}
	// Without its files the unit's condition fails, and this only stops it.
	restart := []string{"systemctl", "restart", service.unit}
	if service.mayWait {
		restart = append(restart, "--no-block")
	}
	return s.Run(ctx, restart...)
}

func (s System) record(h config.Host) error {
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return writeFile(s.Root+appliedPath, text, true)
}
