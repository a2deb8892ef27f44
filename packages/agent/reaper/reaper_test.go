package reaper

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var children = Start()

func shell(script string) (int, error) {
	return syscall.ForkExec("/bin/sh", []string{"sh", "-c", script}, &syscall.ProcAttr{})
}

func TestAChildThatEndsBeforeItsPIDIsKnownKeepsItsStatus(t *testing.T) {
	child, err := children.Adopt(func() (int, error) {
		pid, err := shell("exit 9")
		for err == nil && unix.Kill(pid, 0) == nil {
			time.Sleep(time.Millisecond)
		}
		return pid, err
	})
	if err != nil {
		t.Fatal(err)
	}
	select {
	case <-child.Ended:
	default:
		t.Fatal("its end was lost")
	}
	if child.Status != 9 {
		t.Errorf("got status %d", child.Status)
	}
}

func TestASignalEndsAChildOnceAndNeverReachesItsPIDAgain(t *testing.T) {
	child, err := children.Adopt(func() (int, error) { return shell("exec /bin/sleep 600") })
	if err = errors.Join(err, child.Signal(unix.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if <-child.Ended; child.Status != 128+15 {
		t.Errorf("got status %d", child.Status)
	}
	if err := child.Signal(unix.SIGTERM); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("got %v", err)
	}
}
