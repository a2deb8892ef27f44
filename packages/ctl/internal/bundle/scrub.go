package bundle

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"fastiov/packages/internal/config"
)

const hidden = "xxxxx"

// These are where a log may have a secret that node.toml no longer has, or never had.
var hidingPlaces = []*regexp.Regexp{
	regexp.MustCompile(`(://)[^/\s]+(@)`),
	regexp.MustCompile(`(https?://[^\s?"]+\?)[^\s"]+()`),
	regexp.MustCompile(`(systemd\.set_credential(?:_binary)?=[^:\s]+:)\S+()`),
	regexp.MustCompile(`(not valid TOML: ).+()`),
}

// scrubber returns a function that hides secrets in any text.
func scrubber(c config.Config) func(string) string {
	secrets := append([]string{c.Host.Kubernetes.Token}, c.Host.Migration.Secrets...)
	for _, registry := range c.Host.Registries {
		secrets = append(secrets, registry.Password)
	}
	for _, address := range []string{c.Host.Node.ConfigURL, c.Host.Proxy.URL, c.Host.Update.Source} {
		if u, err := url.Parse(address); err == nil {
			password, _ := u.User.Password()
			secrets = append(secrets, password)
		}
	}
	// One may be the beginning of another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return func(text string) string {
		for _, place := range hidingPlaces {
			text = place.ReplaceAllString(text, "${1}"+hidden+"${2}")
		}
		for _, secret := range secrets {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, hidden)
			}
		}
		return text
	}
}
