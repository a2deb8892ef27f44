package config

import (
	"strings"
	"testing"
)

func TestDedicatedCPUsCanBeWrittenInAnyUsualWay(t *testing.T) {
	for value, want := range map[string]string{`"2-7, 18-23"`: "2-7,18-23", `3`: "3", `[2, 3, "6-7"]`: "2-3,6-7", `""`: "", `[]`: ""} {
		if c, err := Parse("f", []byte("dedicated.cpus = "+value)); err != nil || c.Host.Dedicated.CPUs != want {
			t.Errorf("%s: got %q and %v", value, c.Host.Dedicated.CPUs, err)
		}
	}
	for _, value := range []string{`0`, `"0-3"`, `"7-2"`, `"2 nosmt"`, `"all"`, `true`} {
		if _, err := Parse("f", []byte("dedicated.cpus = "+value)); err == nil || !strings.Contains(err.Error(), "CPUs other than 0") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestAMigrationSecretIsNeverShown(t *testing.T) {
	const secret = "0123456789abcdefghijklmnopqrstuv"
	c, err := Parse("f", []byte("[migration]\nlisten = 7450\nsecrets = '"+secret+"'"))
	if err != nil || strings.Contains(c.Redacted().String(), secret) || c.Host.Migration.Secrets[0] != secret {
		t.Errorf("got %v and %s", err, c.Redacted())
	}
	for _, text := range []string{"listen = 7450", "secrets = '" + secret[1:] + "'", "secrets = " + secret, "secrets = [\n  \"" + secret + "\n]"} {
		if _, err := Parse("f", []byte("[migration]\n"+text)); err == nil || strings.Contains(err.Error(), secret[1:]) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
