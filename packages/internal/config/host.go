package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Host is the part of node.toml that the system's own services run with. Each value is checked, and in one spelling.
type Host struct {
	Node       Identity   `toml:"node,omitempty"`
	Management Management `toml:"management,omitempty"`
	Firewall   Firewall   `toml:"firewall,omitempty"`
	SSH        SSH        `toml:"ssh,omitempty"`
	Time       Time       `toml:"time,omitempty"`
	Proxy      Proxy      `toml:"proxy,omitempty"`
	TLS        TLS        `toml:"tls,omitempty"`
	Update     Update     `toml:"update,omitempty"`
	Install    Install    `toml:"install,omitempty"`
	Metrics    Metrics    `toml:"metrics,omitempty"`
	Journal    Journal    `toml:"journal,omitempty"`
	Kubernetes Kubernetes `toml:"kubernetes,omitempty"`
	Kata       Kata       `toml:"kata,omitempty"`
	Dedicated  Dedicated  `toml:"dedicated,omitempty"`
	Migration  Migration  `toml:"migration,omitempty"`
	Registries []Registry `toml:"registry,omitempty"`
	// Tunnels comes from the software networks.
	Tunnels Tunnels `toml:"-"`
}

// Identity names a node, and the place of its node.toml.
type Identity struct {
	Hostname  string `toml:"hostname,omitempty"`
	ConfigURL string `toml:"config_url,omitempty"`
}

// Management is the node's own network. With no Ports every port uses DHCP, and with no Addresses these do.
type Management struct {
	// Ports are interface names, MACs and PCI addresses. Several make a bond.
	Ports     []string `toml:"ports,omitempty"`
	BondMode  string   `toml:"bond_mode,omitempty"`
	VLAN      int      `toml:"vlan,omitempty"`
	MTU       int      `toml:"mtu,omitempty"`
	Addresses []string `toml:"addresses,omitempty"`
	Gateways  []string `toml:"gateways,omitempty"`
	DNS       []string `toml:"dns,omitempty"`
}

// SSH holds lines of root's authorized_keys.
type SSH struct {
	AuthorizedKeys []string `toml:"authorized_keys,omitempty,multiline"`
}

// Time names NTP servers.
type Time struct {
	Servers []string `toml:"servers,omitempty"`
}

// Proxy carries the node's own HTTP and HTTPS, to all but the hosts of Bypass.
type Proxy struct {
	URL    string   `toml:"url,omitempty"`
	Bypass []string `toml:"bypass,omitempty"`
}

// TLS holds, as PEM, the authorities that the node trusts beside the public ones.
type TLS struct {
	CACertificates string `toml:"ca_certificates,omitempty,multiline"`
}

// Install has a node that runs from a stick or from the network install itself.
type Install struct {
	// Disk is AnyDisk, a path or a serial number.
	Disk string `toml:"disk,omitempty"`
	// Encrypt also holds for an installation by hand.
	Encrypt bool `toml:"encrypt,omitempty"`
}

// AnyDisk is the machine's only fixed disk, if that is blank.
const AnyDisk = "auto"

// Registry is how to pull the images of one registry.
type Registry struct {
	// Host begins with "http://" if the registry has no TLS.
	Host     string   `toml:"host"`
	Mirrors  []string `toml:"mirrors,omitempty"`
	Username string   `toml:"username,omitempty"`
	Password string   `toml:"password,omitempty"`
}

// Name is the registry as an image's name has it.
func (r Registry) Name() string { return strings.TrimPrefix(r.Host, "http://") }

func (h Host) String() string {
	text, _ := toml.Marshal(h) // Strings and numbers can't fail.
	return string(text)
}

const hidden = "xxxxx"

// Redacted returns the configuration without its passwords.
func (c Config) Redacted() Config {
	c.Host.Node.ConfigURL, c.Host.Proxy.URL = RedactURL(c.Host.Node.ConfigURL), RedactURL(c.Host.Proxy.URL)
	c.Host.Update.Source = RedactURL(c.Host.Update.Source)
	if c.Host.Kubernetes.Token != "" {
		c.Host.Kubernetes.Token = hidden
	}
	c.Host.Migration.Secrets = slices.Repeat([]string{hidden}, len(c.Host.Migration.Secrets))
	c.Host.Registries = slices.Clone(c.Host.Registries)
	for i, registry := range c.Host.Registries {
		if registry.Password != "" {
			c.Host.Registries[i].Password = hidden
		}
	}
	return c
}

// RedactURL returns a URL without the parts that may hold a password or a token. A path has none.
func RedactURL(text string) string {
	if strings.HasPrefix(text, "/") {
		return text
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return hidden
	}
	if u.User != nil {
		u.User = url.User(hidden)
	}
	if u.RawQuery != "" {
		u.RawQuery = hidden
	}
	return u.String()
}
