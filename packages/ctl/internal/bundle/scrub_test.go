package bundle

import (
	"testing"

	"fastiov/packages/internal/config"
)

func TestSecretsAreHiddenWhereverALogHasThem(t *testing.T) {
	scrub := scrubber(config.Config{Host: config.Host{
		Proxy: config.Proxy{URL: "http://me:a%40b@proxy"}, Registries: []config.Registry{{Password: "hunter"}, {Password: "hunter2"}, {}},
	}})
	for text, want := range map[string]string{
		"login hunter2 and a@b failed":                   "login xxxxx and xxxxx failed",
		`Get "https://old:p@ss@host/a?token=1": EOF`:     `Get "https://xxxxx@host/a?xxxxx": EOF`,
		"rw systemd.set_credential=fastiov.node.url:a b": "rw systemd.set_credential=fastiov.node.url:xxxxx b",
		"a:3: not valid TOML: in `token = s3cret`":       "a:3: not valid TOML: xxxxx",
		"pulled https://host/busybox@sha256:1":           "pulled https://host/busybox@sha256:1",
	} {
		if got := scrub(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
