package vmm

import (
	"bufio"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
)

func TestATailKeepsOnlyTheEndOfAFlood(t *testing.T) {
	tail := Follow(io.NopCloser(strings.NewReader(strings.Repeat("noise ", 1<<16) + "last words")))
	<-tail.Ended
	if text := tail.String(); len(text) > tailSize || !strings.HasSuffix(text, "noise last words") {
		t.Errorf("kept %d bytes, which end with %q", len(text), text[len(text)-20:])
	}
}

func TestAGroupGoesUnderItsParentInEitherSpelling(t *testing.T) {
	for parent, want := range map[string]string{
		"":                         "/sys/fs/cgroup/fastiov/fastiov-a",
		"/kubepods/pod1":           "/sys/fs/cgroup/kubepods/pod1/fastiov-a",
		"kubepods-burst-p.slice":   "/sys/fs/cgroup/kubepods.slice/kubepods-burst.slice/kubepods-burst-p.slice/fastiov-a",
		"/one.slice/one-two.slice": "/sys/fs/cgroup/one.slice/one-two.slice/fastiov-a",
		"/../../../etc":            "",
	} {
		if got, err := GroupPath(parent, "a"); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", parent, got, err)
		}
	}
}

func TestOnlyAPCIAddressReachesQEMUsOptions(t *testing.T) {
	if err := CheckDevices([]string{"0000:01:10.2", "10000:af:00.0"}); err != nil {
		t.Error(err)
	}
	for _, addresses := range [][]string{{"0000:01:10.2,romfile=/etc/shadow"}, {"../x"}, slices.Repeat([]string{"0000:01:10.2"}, MaxDevices+1)} {
		if CheckDevices(addresses) == nil {
			t.Errorf("%q passed", addresses)
		}
	}
}

// monitorThatAnswers greets, reads one command, answers, and hangs up.
func monitorThatAnswers(answer string) *monitor {
	ours, qemu := net.Pipe()
	go func() {
		defer qemu.Close()
		_, _ = io.WriteString(qemu, `{"QMP": {}}`+"\r\n")
		_, _ = bufio.NewReader(qemu).ReadString('\n')
		_, _ = io.WriteString(qemu, answer)
	}()
	return newMonitor(ours)
}

func TestTheMonitorLooksPastEventsForItsAnswer(t *testing.T) {
	const event = `{"event": "RTC_CHANGE"}` + "\r\n"
	if err := monitorThatAnswers(event+`{"return": {}}`+"\r\n").execute(t.Context(), "qom-set", nil, nil); err != nil {
		t.Error(err)
	}
	err := monitorThatAnswers(event+`{"error": {"desc": "cannot pin"}}`+"\r\n").execute(t.Context(), "qom-set", nil, nil)
	if err == nil || !strings.Contains(err.Error(), "cannot pin") {
		t.Errorf("got %v", err)
	}
	if err := monitorThatAnswers(event).execute(t.Context(), "qom-set", nil, nil); !errors.Is(err, errMonitorClosed) {
		t.Errorf("got %v", err)
	}
}
