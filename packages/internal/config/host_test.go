package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
)

func TestAMistakeInTheHostsSettingsIsRefusedWithItsRemedy(t *testing.T) {
	const port = "[management]\nports = 'eno1'\n"
	for _, c := range [][2]string{
		{"version = 2\n[future]", `node.toml:1: version: 2 is refused; accepted: 1`},
		{"[guest]\nversion = 1", `belongs at the top of the file`},
		{"version = 1\r[node]\r", `with LF or CRLF line ends`},
		{"hostname = 'a'", `this key belongs under [node]`},
		{"node.hostname = 'node_1'", `node.hostname: "node_1" is refused`},
		{"node.config_url = 'file:///etc/shadow'", `node.config_url: the value is refused; accepted: a URL`},
		{"[management]\nvlan = 5", `node.toml:1: management.ports: missing`},
		{"management.ports = ['eno1', 'en*']", `management.ports: "en*" is refused`},
		{port + "bond_mode = 'lacp'", `node.toml:3: management.bond_mode: a bond needs two ports`},
		{port + "address = '192.0.2.1/24'", `did you mean "addresses"?`},
		{port + "addresses = '192.0.2.10'", `with their prefix lengths`},
		{port + "addresses = '192.0.2.0/24'", `"192.0.2.0/24" is refused`},
		{port + "addresses = '192.0.2.10/24'\ngateways = '192.0.3.1'", `node.toml:4: management.gateways: 192.0.3.1 is on the network of none`},
		{port + "dns = \"fe80::1%a\\n[Route]\"", `"fe80::1%a" is refused`},
		{port + "dns = [53]", `management.dns: 53 is refused`},
		{"ssh.authorized_keys = '" + aKey[:50] + "'", `accepted: public keys`},
		{"time.servers = '192.0.2.256'", `"192.0.2.256" is refused`},
		{"time.servers = '" + strings.Repeat("a ", 257) + "'", `257 values are refused; accepted: up to 256`},
		{"proxy.bypass = 'lab'", `set proxy.url`},
		{"proxy.url = \"http://a'b:1\"", `proxy.url: the value is refused`},
		{"firewall.allow_from = 'fe80::1%a'", `firewall.allow_from: "fe80::1%a" is refused; accepted: networks`},
		{"firewall.allow_from = 'bastion'", `"bastion" is refused`},
		{"firewall.open_to_pods = [22, 65536]", `firewall.open_to_pods: 65536 is refused; accepted: ports`},
		{"firewall.open_to_pods = '22/tcp;flush'", `"22/tcp;flush" is refused`},
		{"update.automatic = true", `set update.source`},
		{"update.source = 'releases'", `update.source: the value is refused; accepted: a folder`},
		{"update.version = 1.2", `the decimal number 1.2 is refused; accepted: numbers with dots between them`},
		{"update.reboot_window = 'at night'", `such as "02:00-04:00"`},
		{"update.reboot_window = '02:00-02:10'", `lower update.random_delay`},
		{"[kubernetes]\ntoken = 'abcdef.0123456789abcdef'", `node.toml:1: kubernetes.api_server: missing`},
		{"kubernetes.api_server = 'http://a'", `kubernetes.api_server: the value is refused; accepted: the API server's URL`},
		{"kubernetes.labels = 'node-role.kubernetes.io/worker='", `accepted: labels that a kubelet may give itself`},
		{"kubernetes.labels = 'a=b c'", `"c" is refused`},
		{"[[pool]]\npf = 'a'\nresource = 'front'", `pool[1].resource: "front" is refused`},
		{"[registry]\nhost = 'a'", `begin each registry with the line [[registry]]`},
		{"[[registry]]\nusername = 'a'", `registry[1].host: missing`},
		{"[[registry]]\nhost = '..'", `registry[1].host: the value is refused`},
		{"[[registry]]\nhost = 'a/b'", `registry[1].host: the value is refused`},
		{"[[registry]]\nhost = 'a'\nusername = 'me'", `username and password go together`},
		{"[[registry]]\nhost = 'a'\n[[registry]]\nhost = 'http://A'", `node.toml:4: registry[2].host: "a" is also the registry on line 1`},
	} {
		if _, err := Parse("node.toml", []byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.80q:\n got %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestNeitherAnErrorNorTheRedactedSettingsShowAPassword(t *testing.T) {
	for _, text := range []string{
		"[[registry]]\npassword = hunter2", "[[registry]]\nPasswd = hunter2", "[[registry]]\nhost = 'me:hunter2@a'",
		"[[registry]]\nmirrors = 'https://me:hunter2@a'", "proxy.url = 'socks://me:hunter2@a'", "proxy.url = http://me:hunter2@a",
		"kubernetes.token = 'hunter2'", "[kubernetes]\ntoken = hunter2",
	} {
		if _, err := Parse("node.toml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if got := (Config{Host: Host{Update: Update{Source: "https://me:hunter2@a"}}}).Redacted().String(); strings.Contains(got, "hunter2") {
		t.Error(got)
	}
	if text := everySetting.Redacted().String(); strings.Contains(text, "hunter2") || strings.Contains(text, "0123456789abcdef") || !strings.Contains(text, "proxy.example.com") {
		t.Error(text)
	}
	if got := RedactURL("https://token@a/node.toml?token"); got != "https://xxxxx@a/node.toml?xxxxx" {
		t.Error(got)
	}
	if got := strings.Count(everySetting.String(), "hunter2"); got != 3 {
		t.Errorf("the original is left with %d of its 3 passwords", got)
	}
}

var aPrivateKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

var anAuthority = func() string {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, aPrivateKey.Public(), aPrivateKey)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}()

func TestCertificatesMayBeIndentedAndNoneMayBeDamaged(t *testing.T) {
	one, key := anAuthority, aPrivateKey
	parse := func(text string) (Config, error) {
		return Parse("node.toml", []byte("tls.ca_certificates = '''\n"+text+"'''"))
	}
	c, err := parse("subject=lab\n" + strings.ReplaceAll(one+one, "\n", "\r\n   "))
	if again, _ := Parse("last-good.toml", []byte(c.String())); err != nil || again.Host.TLS.CACertificates != one+one {
		t.Errorf("got %q, %v", again.Host.TLS.CACertificates, err)
	}
	for _, text := range []string{"/etc/ca.pem", one + one[:100], one + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))} {
		if _, err := parse(text); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}
