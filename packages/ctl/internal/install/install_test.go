package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These are lsblk's entries, less the path.
const (
	blank     = `"type": "disk", "size": 34359738368, "serial": null, "mountpoint": null`
	stick     = blank + `, "tran": "usb", "pttype": "gpt", "children": [{"type": "part", "partlabel": "fastiov-esp"}, {"type": "part", "mountpoint": "/"}]`
	installed = blank + `, "pttype": "gpt", "children": [{"type": "part", "partlabel": "fastiov-esp"}]`
)

func write(t *testing.T, path, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func machine(t *testing.T, descriptions ...string) (Node, []Disk) {
	n, entries := Node{Root: t.TempDir()}, []string{}
	for i, disk := range descriptions {
		entries = append(entries, fmt.Sprintf(`{"path": "/dev/d%d", %s}`, i, disk))
		write(t, fmt.Sprintf("%s/dev/d%d", n.Root, i), map[bool]string{true: "\x00\x01"}[strings.Contains(disk, "scribbled")])
	}
	if err := errors.Join(os.MkdirAll(n.Root+"/dev/disk/by-id", 0o700), os.Symlink("../../d1", n.Root+"/dev/disk/by-id/second")); err != nil {
		t.Fatal(err)
	}
	n.Output = func(context.Context, ...string) (string, error) {
		return `{"blockdevices": [` + strings.Join(entries, ",") + `]}`, nil
	}
	disks, err := n.Disks(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return n, disks
}

func TestADiskIsTakenUnnamedOnlyIfItIsTheOnlyOneAndBlank(t *testing.T) {
	for _, c := range []struct {
		disks      []string
		name, want string
	}{
		{[]string{stick, blank, `"type": "disk", "size": 1024`, blank + `, "rm": true`}, "auto", "/dev/d1 (32.0 GiB, holds nothing) <nil>"},
		{[]string{blank + `, "pttype": "gpt"`}, "auto", "holds nothing) <nil>"},
		{[]string{stick}, "auto", "there is no free, fixed disk"},
		{[]string{blank, blank + `, "fstype": "xfs"`}, "auto", "2 disks would do"},
		{[]string{blank + `, "fstype": "xfs"`}, "auto", "/dev/d0 holds xfs: name it"},
		{[]string{blank + `, "model": "scribbled"`}, "auto", "/dev/d0 holds data"},
		{[]string{blank, installed}, "auto", "/dev/d1 (32.0 GiB, holds FastIOV OS) <nil>"},
		{[]string{blank, blank + `, "fstype": "xfs"`}, "/dev/disk/by-id/second", "/dev/d1 (32.0 GiB, holds xfs) <nil>"},
		{[]string{blank, blank + `, "serial": "S1"`}, "S1", "/dev/d1 (32.0 GiB, serial S1, holds nothing) <nil>"},
		{[]string{blank + `, "serial": "S1"`, blank + `, "serial": "S1"`}, "S1", "names 2 whole disks"},
		{[]string{blank}, "", "names 0 whole disks"},
		{[]string{stick}, "d0", "/dev/d0 is in use"},
		{[]string{blank + `, "children": [{"type": "raid1"}]`}, "d0", "/dev/d0 is in use"},
	} {
		n, disks := machine(t, c.disks...)
		if got := fmt.Sprint(n.Choose(disks, c.name)); !strings.Contains(got, c.want) {
			t.Errorf("%q:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestALineInNodeTomlErasesNothingOnAMachineThatIsInstalled(t *testing.T) {
	const data = blank + `, "fstype": "xfs"`
	for want, descriptions := range map[string][]string{
		"/dev/d0 (32.0 GiB, holds xfs) <nil>":        {data, stick},
		"/dev/d1 (32.0 GiB, holds FastIOV OS) <nil>": {data, installed},
		ErrInstalled.Error():                         {data, strings.Replace(stick, "usb", "sata", 1)},
	} {
		n, disks := machine(t, descriptions...)
		if got := fmt.Sprint(n.ChooseUnattended(disks, "/dev/d0")); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheBootDiskIsFoundBelowAnEncryptedState(t *testing.T) {
	_, disks := machine(t, blank, blank+`, "children": [{"type": "part", "children": [{"type": "crypt", "mountpoint": "/"}]}]`)
	if disk, _ := BootDisk(disks); disk.Path != "/dev/d1" {
		t.Errorf("got %v", disk)
	}
}

func TestNothingIsEncryptedWithoutATPM(t *testing.T) {
	n, disks := machine(t, blank)
	n.Encrypt, n.Output = true, nil
	if err := n.Write(t.Context(), disks[0]); !strings.Contains(fmt.Sprint(err), "needs a TPM 2.0") {
		t.Errorf("got %v", err)
	}
}
