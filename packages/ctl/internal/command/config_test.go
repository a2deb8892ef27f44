package command

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
)

const aKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"

func bootedRig(t *testing.T, text string) *rig {
	r := newRig(t)
	r.write(r.ConfigPath, text)
	r.expect("config boot", 0, "")
	return r
}

func (r *rig) expectApplying(text, flags string, wantStatus int, words string) {
	r.t.Helper()
	r.Stdin, r.ran = strings.NewReader(text), nil
	r.expect("config apply - "+flags, wantStatus, words)
}

func (r *rig) expectFile(path, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		r.t.Errorf("%s has %q, want %q: %v", path, got, want, err)
	}
}

func (r *rig) expectRan(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.ran, want) {
		r.t.Errorf("ran %q, want %q", r.ran, want)
	}
}

func (r *rig) expectHostname(want string) {
	r.t.Helper()
	if r.hostname != want {
		r.t.Errorf("the host name is %q, want %q", r.hostname, want)
	}
}

func TestApplyRestartsOnlyWhatHasChangedAndKeepsThePreviousFile(t *testing.T) {
	r := bootedRig(t, "time.servers = 'a'")
	r.expectApplying("time.servers = 'b'", "--json", 0,
		`{"file":"standard input","ok":true,"errors":[],"applied":["time"],"needs_reboot":[],"problems":[]}`)
	r.expectRan("systemctl try-restart systemd-timesyncd")
	r.expectFile(r.ConfigPath+".previous", "time.servers = 'a'")
	r.expectApplying("time.servers = 'b'\nguest.default_vcpus = 2", "", 0, "Applied: daemon\nNothing needs a reboot")
	r.expectRan("systemctl restart fastiov-pools fastiov-node")
	r.expectApplying("time.servers = ['B']\nguest.default_vcpus = 2", "", 0, "Nothing has changed")
	r.expectRan()
}

func TestApplySaysWhatNeedsARebootAndDoesItOnceThePodsHaveEnded(t *testing.T) {
	r := bootedRig(t, "")
	r.state.MemoryProblems, r.state.MemoryWaits, r.state.PoolsWait = []string{"too few pages"}, true, true
	r.expectApplying("management.ports = 'eth1'", "--json", 0, `"needs_reboot":["memory","pool","management"],"problems":["too few pages","the management`)
	r.expectRan("systemctl restart fastiov-pools fastiov-node")
	r.expect("check", 1, "has changed")
	r.state.Sandboxes, r.state.MemoryProblems, r.state.MemoryWaits, r.state.PoolsWait = nil, nil, false, false
	r.expect("config apply", 0, "Applied: management\nNothing needs a reboot")
	r.expect("check", 0, "is in force")
}

func TestApplyChangesNothingForAFileThatIsWrongOrWouldLockTheOperatorOut(t *testing.T) {
	const good = "ssh.authorized_keys = '" + aKey + "'\n"
	r := bootedRig(t, good)
	r.SSHConnection = "192.0.2.7 40000 192.0.2.10 22"
	for _, c := range [][3]string{
		{good + "time.server = 'a'", "", `standard input:2: time.server: unknown key`},
		{good + "management.ports = 'eth9'", "", `no port "eth9"; accepted: eth1 (02:00:00:00:01:00`},
		{good + "firewall.allow_from = '192.0.2.8/29'", "", "would shut out 192.0.2.7"},
		{"version = 1", "", "the node's last SSH key"},
		{"\n", "--force", "it is empty"},
		{"\xff\xfe", "--force", "it is empty"},
	} {
		r.expectApplying(c[0], c[1], 1, c[2])
		r.expectRan()
		r.expectFile(r.ConfigPath, good)
	}
	r.expectApplying(good+"firewall.allow_from = '192.0.2.0/29'", "", 0, "Applied: firewall")
	r.expectApplying("management.ports = 'eth9'", "--force", 0, "Applied: ssh")
	r.expect("check", 1, `no port "eth9"`)
}

func TestADeliveredFileIsTakenWhenItChangesAndAnEditOnTheNodeStaysUntilThen(t *testing.T) {
	r := newRig(t)
	stick, credential := r.System.Root+"/efi/node.toml", r.Credentials+"/fastiov.node.toml"
	r.write(r.System.Root+netbootConfig, "node.hostname = 'built-in'")
	r.expect("config boot", 0, "")
	r.expectHostname("built-in")

	r.write(stick, "node.hostname = 'stick'")
	r.write(credential, "node.hostname = 'credential'")
	r.expect("config boot", 0, "fastiov.node.toml is now")
	r.expectHostname("credential")

	r.write(r.ConfigPath, "node.hostname = 'edited'")
	r.expect("config boot", 0, "")
	r.expectHostname("edited")

	r.write(stick, "node.hostname = 'new-stick'")
	r.expect("config boot", 0, "efi/node.toml is now")
	r.expectHostname("new-stick")
	r.expectFile(r.ConfigPath+".previous", "node.hostname = 'edited'")
}

func TestABootWithABadDeliveryHasTheLastGoodSettings(t *testing.T) {
	r := bootedRig(t, "node.hostname = 'good'")
	for _, c := range []struct {
		text, check string
		status      int
	}{{"", "is in force", 1}, {"node.hostname = 5", "node.toml:1: node.hostname", 0}, {strings.Repeat("#", 2<<20), "larger than 1 MiB", 0}} {
		r.hostname = ""
		r.write(r.System.Root+"/boot/node.toml", c.text)
		r.expect("config boot", c.status, "boot/node.toml")
		r.expectHostname("good")
		r.expect("check", 1-c.status, c.check)
	}
}

// serve gives each answer once, and the last for ever. An empty one is a failure.
func serve(t *testing.T, answers ...string) (address string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if answers[0] == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, answers[0])
		answers = answers[min(1, len(answers)-1):]
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheFileOfAURLReplacesNothingUntilItComesAndIsRight(t *testing.T) {
	r := newRig(t)
	r.write(r.ConfigPath, "# mine")
	r.write(r.Credentials+"/fastiov.node.url", serve(t, "", "<html>", "management.ports = 'eth9'", "node.hostname = 'fetched'")+"\n")
	r.expect("config boot", 0, "")
	for _, cause := range []string{"503 Service Unavailable", "not valid TOML", `no port "eth9"`} {
		r.expect("config fetch", 1, cause)
		r.expect("check", 0, "has not come from its URL")
		r.expectFile(r.ConfigPath, "# mine")
	}
	r.expect("config fetch", 0, "Applied: hostname")
	r.expectHostname("fetched")
	r.expect("check", 0, "is in force")

	r.write(r.System.Root+"/efi/node.toml", "node.hostname = 'stick'")
	r.expect("config boot", 0, "")
	r.expect("config fetch", 0, "")
	r.expectHostname("fetched")
}

func TestApplyFetchesANewURLAndCallsOffTheFetchOfOneThatIsGone(t *testing.T) {
	r := bootedRig(t, "")
	withURL := "node.config_url = '" + serve(t, "node.hostname = 'fetched'") + "'"
	r.expectApplying(withURL, "", 0, "")
	r.expectRan("systemctl restart --no-block fastiov-fetch-config")
	r.expectApplying("node.hostname = 'mine'", "", 0, "")
	r.expect("config fetch", 0, "")
	r.expectHostname("mine")
	r.expectApplying(withURL, "", 0, "")
	r.expect("config fetch", 0, "")
	r.expectHostname("fetched")
}

func TestConfigCheckPrintsNoPassword(t *testing.T) {
	r := newRig(t)
	r.write(r.ConfigPath, "registry = [{host = 'a', username = 'me', password = 'hunter2'}]")
	r.expect("config check", 0, "password = 'xxxxx'")
}
