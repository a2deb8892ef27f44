package services

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"fastiov/packages/internal/config"
)

type rig struct {
	System
	t       *testing.T
	ran     []string
	failure error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	note := func(words ...string) error {
		r.ran = append(r.ran, strings.Join(words, " "))
		return r.failure
	}
	r.System = System{
		Root: t.TempDir(), Run: func(_ context.Context, command ...string) error { return note(command...) },
		SetHostname: func(name string) error { return note("hostname", name) },
		RemoveLink:  func(name string) error { return note("remove", name) },
		Ports: func() ([]Port, error) {
			return []Port{{Name: "eth1"}, {Name: "eth2", PCIAddress: "0000:02:00.0"}, {Name: "eth3"}}, nil
		},
	}
	if err := r.Boot(t.Context(), config.Host{}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) apply(text string, hasPods bool, wantRan ...string) {
	r.t.Helper()
	c, err := config.Parse("node.toml", []byte(text))
	if err != nil {
		r.t.Fatal(err)
	}
	r.ran = nil
	if _, err := r.Apply(r.t.Context(), c.Host, hasPods); !errors.Is(err, r.failure) {
		r.t.Fatal(err)
	}
	if wantRan != nil && !slices.Equal(r.ran, wantRan) {
		r.t.Errorf("ran %q, want %q", r.ran, wantRan)
	}
}

// visit calls see for each file.
func (r *rig) visit(see func(path, text string, mode fs.FileMode)) {
	_ = filepath.Walk(r.Root, func(path string, info fs.FileInfo, _ error) error {
		if text, err := os.ReadFile(path); err == nil {
			see(strings.TrimPrefix(path, r.Root), string(text), info.Mode())
		}
		return nil
	})
}

const everyService = `
management = {ports = ['eth1', '02:00.0'], vlan = 7}
time.servers = 'ntp'
proxy.url = "me:hunter2'@proxy:3128"
ssh.authorized_keys = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA'
registry = [{host = 'http://lab', mirrors = 'near', username = 'me', password = 'hunter2'}]`

func TestPasswordsAreForRootAloneAndEachFileGoesWithItsKey(t *testing.T) {
	r := newRig(t)
	r.apply(everyService, false)
	secrets := 0
	r.visit(func(path, text string, mode fs.FileMode) {
		if strings.Contains(text, "hunter2") {
			secrets++
			if mode != 0o600 {
				t.Errorf("%s has a password, and the mode %s", path, mode)
			}
		}
		if strings.HasPrefix(path, "/run/systemd/") && mode != 0o644 {
			t.Errorf("%s is for a service that is not root, and has the mode %s", path, mode)
		}
	})
	if secrets != 3 {
		t.Errorf("%d files have a password", secrets)
	}
	r.apply("", false)
	r.visit(func(path, _ string, _ fs.FileMode) {
		if path != appliedPath && path != firewallFile && path != handlersFile {
			t.Errorf("%s is left", path)
		}
	})
}

func TestOnlyAChangeOfLinksWaitsForThePods(t *testing.T) {
	r := newRig(t)
	const bond = "[management]\nports = ['eth1', '02:00.0']\n"
	r.apply(bond, false, "remove mgmt-vlan", "remove mgmt-bond", "networkctl reload", "networkctl reconfigure -- eth1 eth2")
	r.apply(bond+"dns = '192.0.2.53'", true, "networkctl reload")
	r.apply(bond+"mtu = 9000\n[node]\nhostname = 'a'", true, "hostname a")
}

func TestAServiceThatFailedToReloadIsAskedAgain(t *testing.T) {
	r := newRig(t)
	r.failure = errors.New("no bus")
	r.apply("time.servers = 'ntp'", false)
	r.failure = nil
	r.apply("time.servers = 'ntp'", false, "systemctl try-restart systemd-timesyncd")
}

func TestTheOtherPortsKeepDHCPIfTheNodeHasNoneOfItsManagementPorts(t *testing.T) {
	r := newRig(t)
	for ports, want := range map[string]bool{"'eth1 eth9'": true, "'eth9'": false} {
		r.apply("management.ports = "+ports, false)
		if _, err := os.Stat(r.Root + unusedFile); (err == nil) != want {
			t.Errorf("with %s: %v", ports, err)
		}
	}
}

func TestTheUpdateTimerRunsOnlyWhileUpdatesAreAutomatic(t *testing.T) {
	const reload, restart = "systemctl daemon-reload", "systemctl restart fastiov-update.timer"
	r := newRig(t)
	r.apply("update = {source = '/a', automatic = true, reboot_window = 'Fri-Sat 23:00-01:00'}", false, reload, restart)
	text, _ := os.ReadFile(r.Root + updateFile)
	if want := "[Timer]\nOnUnitInactiveSec=3600\nRandomizedDelaySec=600\nOnCalendar=Fri,Sat 23:00 UTC\n"; string(text) != want {
		t.Errorf("got %q, want %q", text, want)
	}
	booted := newRig(t)
	if err := booted.Boot(t.Context(), r.Applied()); err != nil || !slices.Equal(booted.ran, []string{"systemctl start --no-block fastiov-update.timer"}) {
		t.Errorf("the boot ran %q: %v", booted.ran, err)
	}
	r.apply("update.source = '/a'", false, reload, restart)
	if _, err := os.Stat(r.Root + updateFile); err == nil {
		t.Error("the drop-in is still there")
	}
}

func TestTheFirewallIsOnUnlessDisabledAndAlwaysHasItsSet(t *testing.T) {
	r := newRig(t)
	expect := func(part string, want bool) {
		t.Helper()
		if text, _ := os.ReadFile(r.Root + firewallFile); strings.Contains(string(text), part) != want {
			t.Errorf("%q is to be there: %t; in:\n%s", part, want, text)
		}
	}
	expect("ether saddr @pods goto from_pod", true)
	expect("drop", false)
	r.apply("firewall = {allow_from = '192.0.2.0/24 ::1', open_to_pods = '53/udp'}", true, "systemctl reload-or-restart fastiov-firewall")
	expect("\t\tip saddr 192.0.2.0/24 accept\n\t\tip6 saddr ::1/128 accept\n", true)
	expect("udp dport 53 accept\n\t\tcounter reject", true)
	r.apply("firewall = {allow_from = '192.0.2.0/24', disabled = true}", true)
	expect("chain", false)
	expect("set pods", true)
}
