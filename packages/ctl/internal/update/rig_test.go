package update

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"fastiov/packages/ctl/internal/bootmenu"
	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/ctl/internal/release/releasetest"
	"fastiov/packages/internal/config"
)

// rig is a node that runs version 2. It stands in for systemd's loader, sysupdate and bless-boot, as openQA sees them work.
type rig struct {
	Node
	t      *testing.T
	signer releasetest.Signer
	source string
	// writeError fails sysupdate, as a power cut would.
	writeError error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, signer: releasetest.NewSigner(t), source: t.TempDir()}
	r.Node = Node{
		Root: t.TempDir(), Running: "2", Run: r.sysupdate, Say: func(string, ...any) {},
		HasPool: func(context.Context) bool { return true },
	}
	for _, path := range []string{"/boot/EFI/Linux/fastiov_2.efi", "/boot/loader/loader.conf", "/run/fastiov/update.lock", "/var/lib/fastiov/other"} {
		r.write(path, "")
	}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) write(path, text string) {
	r.must(errors.Join(os.MkdirAll(filepath.Dir(r.Root+path), 0o700), os.WriteFile(r.Root+path, []byte(text), 0o600)))
}

func (r *rig) uki(name string) string { return r.Root + "/boot/EFI/Linux/fastiov_" + name + ".efi" }

func (r *rig) sysupdate(_ context.Context, command ...string) error {
	if command[1] != "update" || r.writeError != nil {
		return r.writeError
	}
	return os.Rename(r.Root+downloadFolder+"/fastiov_"+command[2]+".efi", r.uki(command[2]+"+3-0"))
}

// boot starts the menu's first entry, and takes one of its tries.
func (r *rig) boot() {
	entries, err := bootmenu.Menu{Mount: r.Root + "/boot"}.Entries()
	r.must(err)
	r.Running = entries[0].Version
	if counted, _ := filepath.Glob(r.uki(r.Running + "+*")); len(counted) > 0 {
		r.must(os.Rename(counted[0], r.uki(fmt.Sprintf("%s+%d-1", r.Running, max(entries[0].TriesLeft-1, 0)))))
	}
}

// try runs the trial with a probe that gives these results, and then the last for ever.
func (r *rig) try(results ...error) error {
	r.must(r.Record())
	err := r.Try(r.t.Context(), Examiner{LinkTimeout: 200 * time.Millisecond, Pause: time.Microsecond, Probe: func(_ context.Context, withVF bool, _ func()) error {
		if !withVF {
			r.t.Error("the probe is to have no VF")
		}
		result := results[0]
		results = results[min(1, len(results)-1):]
		return result
	}})
	if counted, _ := filepath.Glob(r.uki(r.Running + "+*-*")); err == nil && len(counted) > 0 {
		r.must(os.Rename(counted[0], r.uki(r.Running)))
	}
	return err
}

// stage returns the offer's detail, or the error.
func (r *rig) stage(version string, request Request) string {
	releasetest.Publish(r.t, r.source, version, r.signer)
	request.Source = release.Source{Location: r.source, Keys: r.signer.Public, Config: config.Default()}
	offer, err := r.Stage(r.t.Context(), request)
	if err != nil {
		return err.Error()
	}
	return offer.Detail
}

func (r *rig) updateTo(version string) {
	r.t.Helper()
	r.expect(r.stage(version, Request{}), "is staged")
	r.boot()
	r.must(r.try(nil))
}

func (r *rig) expect(got any, want string) {
	r.t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		r.t.Fatalf("got %q, want %q", fmt.Sprint(got), want)
	}
}

func (r *rig) expectStatus(want string) {
	r.t.Helper()
	s, err := r.Status()
	r.must(err)
	if got := fmt.Sprintf("%s %s %v %v", s.Running, s.Phase, s.Slots, s.GivenUp); got != want {
		r.t.Fatalf(" got %s\nwant %s", got, want)
	}
}
