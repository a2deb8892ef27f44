package layer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/podstream"
)

// rig has two overlays of one image, in a file system of its own. It needs root.
type rig struct {
	t        *testing.T
	folder   string
	sender   Sender
	receiver Receiver
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) run(folder, script string) string {
	r.t.Helper()
	command := exec.Command("bash", "-c", script)
	command.Dir = filepath.Join(r.folder, folder)
	output, err := command.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, folder: t.TempDir()}
	r.must(unix.Mount("rig", r.folder, "tmpfs", 0, ""))
	t.Cleanup(func() { _ = unix.Unmount(r.folder, unix.MNT_DETACH) })
	r.run(".", `mkdir -p image/{a/{a,b},b/a} {from,to}{,-upper,-work}; echo image | tee image/{c,a/c,a/a/c,b/a/c} >/dev/null`)
	for _, side := range []string{"from", "to"} {
		at := filepath.Join(r.folder, side)
		r.must(unix.Mount("overlay", at, "overlay", 0, fmt.Sprintf("lowerdir=%s/image,upperdir=%s-upper,workdir=%[2]s-work,redirect_dir=off,metacopy=off,index=off", r.folder, at)))
	}
	var err error
	r.sender.Root, err = os.OpenRoot(r.folder + "/from-upper")
	r.must(err)
	r.receiver.Root, err = os.OpenRoot(r.folder + "/to")
	r.must(err)
	return r
}

// pass returns how many bytes it took.
func (r *rig) pass() (size int) {
	r.t.Helper()
	var stream bytes.Buffer
	r.sender.Out = podstream.NewWriter(&stream)
	r.must(errors.Join(r.sender.Pass(), r.sender.Out.Flush()))
	size = stream.Len()
	in, err := podstream.NewReader(&stream)
	r.must(err)
	for frame, err := in.Next(); !errors.Is(err, io.ErrUnexpectedEOF); frame, err = in.Next() {
		r.must(errors.Join(err, r.receiver.Take(frame)))
	}
	r.must(r.receiver.Flush())
	return size
}

func (r *rig) expectSame(after string) {
	r.t.Helper()
	const list = `{ find . -printf '%p %y %m %U %G %l %T@\n'; find . -type f -printf '%p %s %n\n' -size -9M -exec md5sum {} +; } | sort`
	if from, to := r.run("from", list), r.run("to", list); from != to {
		r.t.Fatalf("after\n%s\nthe source has\n%s\nand the target\n%s", after, from, to)
	}
}

func TestAfterAnyChangesBetweenPassesBothRootsAreTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	name := func() string {
		return strings.Join(strings.Split(fmt.Sprintf("%c%c%c", 'a'+random.IntN(3), 'a'+random.IntN(3), 'a'+random.IntN(3)), "")[:1+random.IntN(3)], "/")
	}
	changes := []string{
		"echo $RANDOM >>%s", "rm -rf %s", "mkdir -p %s", "mv -T %s %s", "ln %s %s", "ln -s /nowhere/%s %s", "chown -h 7:8 %s",
		"rm -rf %[1]s; mkdir %[1]s", "[ -L %[1]s ] || chmod 4751 %[1]s", "mknod %s c 1 3",
	}
	for range 6 {
		r, history := newRig(t), ""
		for pass := range 4 {
			script := ""
			for range 12 {
				change := changes[random.IntN(len(changes))]
				names := []any{name(), name()}[:max(1, strings.Count(change, "%s"))]
				script += "{ " + fmt.Sprintf(change, names...) + "; } 2>/dev/null\n"
			}
			r.run("from", script+"true")
			// Old changes are known by their time, and recent ones by being recent.
			if pass%2 == 0 {
				time.Sleep(2 * coarseness)
			}
			r.pass()
			history += script + "(a pass)\n"
			r.expectSame(history)
		}
	}
}

func TestHolesAttributesAndOddNamesMoveAndALaterPassSendsOnlyChanges(t *testing.T) {
	r := newRig(t)
	r.run("from", `head -c 1M /dev/urandom >large; truncate -s 1T sparse; echo end >>sparse; echo odd >$'\xff\n.wh.c'; mkfifo pipe`)
	r.must(unix.Setxattr(r.folder+"/from/large", "trusted.mark", []byte("kept"), 0))
	time.Sleep(2 * coarseness)
	first := r.pass()
	r.run("from", "echo more >>c")
	if second := r.pass(); first > 2<<20 || second > 4<<10 {
		t.Errorf("the passes took %d and %d bytes", first, second)
	}
	r.expectSame("two passes")
	value := make([]byte, 4)
	if _, err := unix.Getxattr(r.folder+"/to/large", "trusted.mark", value); string(value) != "kept" || r.run("to", "tail -c 4 sparse") != "end\n" {
		t.Errorf("the attribute is %q (%v), or the sparse file has lost its end", value, err)
	}
}

func TestNoEntryReachesOutOfTheRoot(t *testing.T) {
	r := newRig(t)
	r.run(".", "echo host >host; ln -s .. to/up; ln -s $PWD to/far")
	for _, e := range []entry{
		{Path: []byte("../host")}, {Path: []byte("up/host")}, {Path: []byte("far/host"), Mode: unix.S_IFREG},
		{Path: []byte("twin"), Mode: unix.S_IFREG, SameAs: []byte("up/host")}, {Path: []byte("far/pipe"), Mode: unix.S_IFIFO},
	} {
		if r.receiver.make(e) == nil {
			t.Errorf("%s was made", e.Path)
		}
	}
	if got := r.run(".", "cat host; ls pipe to/twin 2>/dev/null || true"); got != "host\n" {
		t.Errorf("outside there is %q", got)
	}
}

func TestAHardLinkOutlastsTheRenamingOfOneOfItsFolders(t *testing.T) {
	r := newRig(t)
	r.run("from", "mkdir x y; echo one >x/file; ln x/file y/file")
	time.Sleep(2 * coarseness)
	r.pass()
	r.run("from", "mv x w")
	r.pass()
	r.expectSame("the renaming")
}

func TestAnEntryOfTheFirstVersionLosesNoField(t *testing.T) {
	const first = `{"path":"YQ==","mode":33188,"uid":1,"gid":2,"size":3,"modified":[4,5],"device":6,"target":"Yg==","same_as":"Yw==","empty":true,` +
		`"attributes":[{"name":"ZA==","value":"ZQ=="}]}`
	var e entry
	if err := json.Unmarshal([]byte(first), &e); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(e); string(again) != first {
		t.Errorf("got %s", again)
	}
}
