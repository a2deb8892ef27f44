package command

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/ctl/internal/release/releasetest"
	"fastiov/packages/internal/nodeapi"
)

// updatableRig runs 1.2, and has 1.3 and then 1.4 in the folder that it returns.
func updatableRig(t *testing.T) (*rig, string) {
	r, signer, folder := newRig(t), releasetest.NewSigner(t), t.TempDir()
	releasetest.Publish(t, folder, "1.3", signer)
	releasetest.Publish(t, folder, "1.4", signer)
	menu := filepath.Join(r.System.Root, "boot/EFI/Linux")
	r.write(menu+"/fastiov_1.2.efi", "")
	r.write(r.System.Root+release.KeysPath, string(signer.Public))
	r.write(r.System.Root+"/run/fastiov/update.lock", "")
	r.write(r.System.Root+"/var/lib/fastiov/updates.json", "{}")
	r.System.Run = func(ctx context.Context, command ...string) error {
		if command[1] == "update" {
			return os.WriteFile(menu+"/fastiov_"+command[2]+"+3-0.efi", nil, 0o600)
		}
		return r.run(ctx, command...)
	}
	return r, folder
}

func TestUpdateTakesItsSourceAndVersionFromTheCommandLineOrNodeToml(t *testing.T) {
	r, folder := updatableRig(t)
	r.expect("update check", 1, "set update.source")
	r.expect("update check ftp://a", 1, "the source is refused")
	r.expect("update check --version ../1 "+folder, 1, `"../1" is refused`)
	r.expect("update check --json "+folder, 0, `{"running":"1.2","offered":"1.4","verdict":"available"`)
	r.write(r.ConfigPath, "update = {version = '1.3', source = '"+folder+"'}")
	r.expect("update apply", 0, "1.3 is staged", "100%")
	r.expect("update status --json", 0, `"phase":"staged","next_boot":"1.3","slots":[{"version":"1.3","state":"counted","tries_left":3}`)
	r.expect("update cancel", 0, "1.3: the operator called it off")
	r.expect("update apply --json", 1, `"verdict":"rejected"`)
	r.expect("update apply --retry --reboot", 0, "1.3 is staged")
	if !slices.Contains(r.ran, "systemctl reboot") {
		t.Errorf("ran only %q", r.ran)
	}
}

func TestTheTimerRebootsOnlyInTheWindowIntoThePinnedVersionAndWithALink(t *testing.T) {
	r, folder := updatableRig(t)
	if err := r.Host.Raise(r.Host.PFs()[0]); err != nil {
		t.Fatal(err)
	}
	expectReboot := func(want bool, settings string, status int, words string) {
		t.Helper()
		r.write(r.ConfigPath, "[update]\nsource = '"+folder+"'\n"+settings)
		r.ran = nil
		r.expect("update scheduled", status, words)
		if slices.Contains(r.ran, "systemctl reboot") != want {
			t.Errorf("%s: ran %q", settings, r.ran)
		}
	}
	const always = "automatic = true\nreboot_window = '00:00-24:00'\n"
	later := time.Now().UTC().Add(48 * time.Hour).Weekday().String()
	expectReboot(false, "reboot_window = '00:00-24:00'", 0, "1.4 is staged")
	expectReboot(false, "automatic = true", 0, "1.4 is staged")
	expectReboot(false, "automatic = true\nreboot_window = '"+later+" 00:00-24:00'", 0, "1.4 is staged")
	expectReboot(false, always+"version = '1.3'", 1, "update.version is 1.3")
	expectReboot(true, always, 0, "Rebooting into 1.4")
	folder += "/gone"
	expectReboot(true, always, 1, "no such file")
	r.state.VFs = []nodeapi.VF{{PF: "0000:01:00.0", State: nodeapi.Free, Reason: "no link"}}
	r.machine.Unplug(1, true)
	expectReboot(false, always, 1, "no PF has a link")
}
