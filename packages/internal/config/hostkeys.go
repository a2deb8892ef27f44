package config

import (
	"crypto/x509"
	"encoding/pem"
	"net/netip"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"fastiov/packages/internal/spelling"
)

const (
	acceptedRegistry = `a registry as an image's name has it, such as "registry.example.com:5000", with "http://" first if it has no TLS`
	// AcceptedURL describes what ConfigURL takes.
	AcceptedURL = `a URL that begins with "https://" or "http://", of at most 2048 bytes`
)

func hostTables(h *Host, registry *Registry) []table {
	return []table{
		{"node", []key{
			spelledKey("hostname", `up to 64 ASCII letters, digits, '-' and '.', such as "node1" or "node1.example.com"`, &h.Node.Hostname, hostname),
			secret(spelledKey("config_url", AcceptedURL, &h.Node.ConfigURL, ConfigURL)),
		}},
		{"management", managementKeys(&h.Management)},
		{"firewall", firewallKeys(&h.Firewall)},
		{"ssh", []key{listKey("authorized_keys", `public keys, as in a file id_ed25519.pub: "ssh-ed25519 AAAA..."`, &h.SSH.AuthorizedKeys, keyLines, publicKey)}},
		{"time", []key{listKey("servers", "host names or IP addresses", &h.Time.Servers, words, spelling.Host)}},
		{"proxy", []key{
			secret(spelledKey("url", `"http://HOST:PORT" or "http://USER:PASSWORD@HOST:PORT", with %40 for an @ in the password`, &h.Proxy.URL, proxyURL)),
			listKey("bypass", `hosts, domains such as ".example.com", or networks such as "10.0.0.0/8"`, &h.Proxy.Bypass, words, bypass),
		}},
		{"tls", []key{secret(spelledKey("ca_certificates", `PEM certificates and no key, up to 256 KiB, between """ and """`, &h.TLS.CACertificates, certificates))}},
		{"update", updateKeys(&h.Update)},
		{"install", []key{
			spelledKey("disk", `"auto", a disk's serial number, or its path, such as "/dev/disk/by-path/pci-0000:5e:00.0-nvme-1"`, &h.Install.Disk, disk),
			switchKey("encrypt", &h.Install.Encrypt),
		}},
		{"metrics", []key{listenKey(&h.Metrics.Listen), switchKey("pods", &h.Metrics.Pods)}},
		{"journal", []key{secret(spelledKey("upload_url", `a URL with no password, such as "https://logs.example.com:19532"`, &h.Journal.UploadURL, uploadURL))}},
		{"kubernetes", kubernetesKeys(&h.Kubernetes)},
		{"kata", kataKeys(&h.Kata)},
		{"dedicated", dedicatedKeys(&h.Dedicated)},
		{"migration", migrationKeys(&h.Migration)},
		{registryTable, []key{
			secret(spelledKey("host", acceptedRegistry, &registry.Host, registryHost)),
			secret(listKey("mirrors", `URLs such as "https://mirror.example.com"; a mirror's password goes in a [[registry]] of its own`, &registry.Mirrors, words, mirrorURL)),
			verbatimKey("username", &registry.Username),
			secret(verbatimKey("password", &registry.Password)),
		}},
	}
}

func hostname(text string) (string, bool) {
	name, ok := spelling.DNSName(text)
	return name, ok && len(name) <= 64
}

var diskName = regexp.MustCompile(`^(/dev/)?[A-Za-z0-9][A-Za-z0-9/ _.:+=#@-]{0,250}$`)

func disk(text string) (string, bool) {
	if strings.EqualFold(text, AnyDisk) {
		return AnyDisk, true
	}
	return text, diskName.MatchString(text)
}

// ConfigURL reads the URL of a node.toml.
func ConfigURL(text string) (string, bool) {
	u, ok := spelling.WebURL(text, "")
	return u.String(), ok
}

func proxyURL(text string) (string, bool) {
	u, ok := spelling.WebURL(text, "http")
	u.Path = strings.TrimSuffix(u.Path, "/")
	return u.String(), ok && u.Path == "" && u.RawQuery == ""
}

func mirrorURL(text string) (string, bool) {
	u, ok := spelling.WebURL(text, "https")
	return strings.TrimRight(u.String(), "/"), ok && u.User == nil && u.RawQuery == ""
}

func registryHost(text string) (string, bool) {
	address, ok := mirrorURL(text)
	address = strings.TrimPrefix(address, "https://")
	return address, ok && !strings.Contains(Registry{Host: address}.Name(), "/")
}

func bypass(text string) (string, bool) {
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.String(), true
	}
	if domain, found := strings.CutPrefix(strings.TrimPrefix(text, "*"), "."); found {
		domain, ok := spelling.DNSName(domain)
		return "." + domain, ok
	}
	if host, ok := spelling.Host(text); ok {
		return host, true
	}
	return spelling.HostPort(text)
}

// keyLines takes the text of a whole authorized_keys file too.
func keyLines(text string) (keys []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			keys = append(keys, strings.ReplaceAll(line, "\t", " "))
		}
	}
	return keys
}

func publicKey(line string) (string, bool) {
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	return line, err == nil && !strings.ContainsFunc(line, unicode.IsControl)
}

func certificates(text string) (string, bool) {
	// pem.Decode takes no indented line, and passes over a block that it can't read.
	var flush, kept []byte
	for line := range strings.Lines(text) {
		flush = append(flush, strings.TrimSpace(line)+"\n"...)
	}
	unread := strings.Count(text, "-----BEGIN")
	for block, rest := pem.Decode(flush); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			kept = append(kept, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes})...)
			unread--
		}
	}
	return string(kept), unread == 0 && len(kept) > 0 && len(kept) <= 256<<10
}

func (p *parser) checkProxy() {
	if proxy := p.config.Host.Proxy; proxy.URL == "" && len(proxy.Bypass) > 0 {
		p.refuse("proxy.bypass", "there is no proxy to bypass: set proxy.url")
	}
}

func (p *parser) readRegistries(t table, list []any) {
	hosts := map[string]string{}
	for i, value := range list {
		path := element(t.name, i+1)
		p.registry = Registry{}
		if !p.readTable(path, t, value) {
			continue
		}
		switch registry := p.registry; {
		case registry.Host == "":
			p.refuse(path+".host", "missing; accepted: %s", acceptedRegistry)
		case hosts[registry.Name()] != "":
			p.refuse(path+".host", "%q is also the registry on line %d; give it once", registry.Name(), p.lines.of(hosts[registry.Name()]))
		case (registry.Username == "") != (registry.Password == ""):
			p.refuse(path, "username and password go together; a token is given as the password")
		default:
			hosts[registry.Name()] = path
			p.config.Host.Registries = append(p.config.Host.Registries, registry)
		}
	}
}
