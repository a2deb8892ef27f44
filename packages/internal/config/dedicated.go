package config

import (
	"regexp"
	"strings"

	"fastiov/packages/internal/cpulist"
)

// Dedicated sets cores aside for the handler of that name.
type Dedicated struct {
	// CPUs is a list as the kernel writes it.
	CPUs string `toml:"cpus,omitempty"`
}

// Migration lets pods move between the nodes that share a secret.
type Migration struct {
	// Listen is empty on a node that takes no pods.
	Listen string `toml:"listen,omitempty"`
	// Secrets are all accepted of a peer. The first is this node's own.
	Secrets []string `toml:"secrets,omitempty"`
}

const acceptedSecrets = "texts of 32 to 256 ASCII characters with no space, such as `openssl rand -base64 32` prints"

var secretText = regexp.MustCompile(`^[!-~]{32,256}$`)

func dedicatedKeys(d *Dedicated) []key {
	cpus := orNumber(textKey("cpus", `the numbers of CPUs other than 0, such as "2-15" or "2-7,18-23"`, func(text string) bool {
		cpus := cpulist.Parse(text)
		d.CPUs = cpulist.Format(append(cpulist.Parse(d.CPUs), cpus...))
		return len(cpus) > 0 && cpus[0] > 0
	}))
	cpus.split = func(text string) []string {
		if strings.TrimSpace(text) == "" {
			return nil
		}
		return []string{text}
	}
	return []key{cpus}
}

func migrationKeys(m *Migration) []key {
	whole := func(text string) []string { return []string{text} }
	return []key{
		listenKey(&m.Listen),
		secret(listKey("secrets", acceptedSecrets, &m.Secrets, whole, func(text string) (string, bool) { return text, secretText.MatchString(text) })),
	}
}

func (p *parser) checkMigration() {
	if m := p.config.Host.Migration; m.Listen != "" && len(m.Secrets) == 0 {
		p.refuse("migration.secrets", "missing; accepted: %s", acceptedSecrets)
	}
}
