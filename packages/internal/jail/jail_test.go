package jail

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const user = 0x7000_1234

// newJail holds a static shell, in a folder that any user could write in.
func newJail(t *testing.T) *Jail {
	folder := t.TempDir()
	program, err := os.ReadFile("/usr/bin/busybox")
	if err = errors.Join(err, os.WriteFile(folder+"/sh", program, 0o755), os.Chmod(folder, 0o777)); err != nil {
		t.Fatal(err)
	}
	return &Jail{User: user, Folder: folder, Devices: []string{"/dev/full"}, Links: map[string]string{"/sys/a/link": "7"}}
}

// run returns the words of a script's output, in the jail or outside it.
func run(t *testing.T, j *Jail, confined bool, script string) string {
	t.Helper()
	var output []byte
	err := OnSpareThread(func() (err error) {
		command := exec.Command(j.Folder+"/sh", "-c", script+"; true")
		if confined {
			command.SysProcAttr = &syscall.SysProcAttr{Credential: j.Credential()}
			err = j.Enter()
		}
		if err == nil {
			output, err = command.CombinedOutput()
		}
		return err
	})
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

func TestAPrisonerHasWhatItsJailListsAndNoOtherFile(t *testing.T) {
	j := newJail(t)
	for script, want := range map[string]string{
		"find / -path /proc -prune -o ! -type d -print | sort": "/dev/full /dev/null /sys/a/link " + j.Folder + "/sh",
		"readlink /sys/a/link":                                 "7",
		"head -c 3 /dev/full | wc -c":                          "3",
	} {
		if got := run(t, j, true, script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestWhatAFreeProcessCanDoAPrisonerCannot(t *testing.T) {
	j := newJail(t)
	for script, refusal := range map[string]string{
		"touch " + j.Folder + "/new": "Read-only file system",
		"cat /proc/$PPID/comm":       "No such file",
		"cat /proc/uptime":           "No such file",
		"ip link show lo":            "Operation not permitted",
		"kill -0 $PPID":              "Operation not permitted",
	} {
		if got := run(t, j, true, script); !strings.Contains(got, refusal) {
			t.Errorf("%s in the jail: %q", script, got)
		}
		if got := run(t, j, false, script); strings.Contains(got, refusal) {
			t.Errorf("%s outside it: %q", script, got)
		}
	}
}

func TestAPrisonerHasItsOwnUserAndNoPrivilege(t *testing.T) {
	status := run(t, newJail(t), true, "cat /proc/$$/status")
	ids := strings.Repeat(fmt.Sprint(" ", user), 4)
	for _, want := range []string{"Uid:" + ids, "Gid:" + ids, "Groups: N", "CapPrm: 0000000000000000", "CapBnd: 0000000000000000", "NoNewPrivs: 1"} {
		if !strings.Contains(status, want) {
			t.Errorf("%q is missing from %s", want, status)
		}
	}
}

func TestOnlyThePrisonerLeavesTheHostsNamespaces(t *testing.T) {
	j := newJail(t)
	for _, kind := range []string{"mnt", "net", "ipc", "uts"} {
		path := "/proc/self/ns/" + kind
		before, _ := os.Readlink(path)
		prisoners := run(t, j, true, "readlink "+path)
		if after, _ := os.Readlink(path); !strings.HasPrefix(prisoners, kind) || prisoners == before || after != before {
			t.Errorf("the prisoner is in %s, and its starter went from %s to %s", prisoners, before, after)
		}
	}
}

func TestAPrisonerJoinsTheNetworkThatItIsGiven(t *testing.T) {
	var network *os.File
	err := OnSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			network, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	defer network.Close()
	j := newJail(t)
	j.Network = fmt.Sprint("/proc/self/fd/", network.Fd())
	want, _ := os.Readlink(j.Network)
	if got := run(t, j, true, "readlink /proc/self/ns/net"); got != want {
		t.Errorf("it is in %s, and not in %s", got, want)
	}
}

func TestAMissingDeviceIsNamed(t *testing.T) {
	j := newJail(t)
	j.Devices = []string{"/dev/vfio/none"}
	if err := OnSpareThread(j.Enter); err == nil || !strings.Contains(err.Error(), "/dev/vfio/none: no such file") {
		t.Errorf("got %v", err)
	}
}
