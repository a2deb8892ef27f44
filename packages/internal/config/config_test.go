package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"fastiov/packages/internal/nodeapi"
)

var everyKey = `# Zürich, rack 4
version = 1

[fast_path]
skip_image_map = false
decoupled_zeroing = true
map_on_demand = false
async_driver = false
idle_reset = false
guest_templates = false
long_turns = false

[timeouts]
start = "10 min"
call = "1m30s"
hang = 0

[memory]
huge_pages = "62.5 %"

[guest]
default_memory = "1G"
default_vcpus = 2
memory_allowance = "32Mi"
core_scheduling = false

[warm]
min_guests = 0
max_guests = 0
memory = "96Mi"
max_memory = "2 GB"
max_vcpus = 2
spare_link = true
keep = "1 hour"

[admission]
limits = "None"
concurrent_starts = 12
concurrent_cni = 2
concurrent_vmm = 3
concurrent_setup = 4
concurrent_create = 5

[[pool]]
name = "front"
pf = "enp1s0f0"
vfs = 4
resource = "example.com/front"

[[pool]]
pf = "3B:00.1"

[[pool]]
parent = "16:00.0"
type = "ice-vdcm"
instances = 9
mac_file = "net/mac"
vlan_file = "net/vlan"
device_files = true
huge_pages_each = "63MiB"

[node]
hostname = "Node1.Example.com."
config_url = "https://me:hunter2@config.example.com/nodes/1.toml?rack=4"

[management]
ports = ["eno1", "02-AB-00-00-00-01", "3B:00.0"]
bond_mode = "LACP"
vlan = 100
mtu = 9000
addresses = ["192.0.2.10/24", "2001:DB8:0::a/64"]
gateways = "192.0.2.1, fe80::1"
dns = "192.0.2.53 192.0.2.54"

[ssh]
authorized_keys = """
  # The operators
  ` + aKey + `
  restrict ` + aKey + `
"""

[time]
servers = ["ntp.example.com", "2001:db8::123"]

[proxy]
url = "me:hunter2%40@proxy.example.com:3128/"
bypass = ["*.example.com", "10.0.0.0/8", "build:8080"]

[install]
disk = "Auto"
encrypt = true

[firewall]
disabled = true
allow_from = "192.0.2.10/24, 2001:DB8::1"
open_to_pods = [9464, "53/UDP", "9464/tcp"]

[metrics]
listen = 9464
pods = true

[kubernetes]
version = "v1.34.3"
api_server = "api.example.com:6443/"
ca_certificates = """` + anAuthority + `"""
token = "abcdef.0123456789abcdef"
cluster_dns = "10.96.0.10"
cluster_domain = "Cluster.Example."
node_ip = "192.0.2.10"
labels = ["example.com/rack=4", "topology.kubernetes.io/zone=a", "spare="]
extra_pods = 5
drain_timeout = "1 hour"

[kata]
disable_aliases = true
upstream = "4.1.0"

[journal]
upload_url = "https://logs.example.com/insert/journald/upload"

[update]
source = "https://updates.example.com/stable/"
version = "v1.2.0"
automatic = true
interval = "6 hours"
random_delay = 0
reboot_window = "Saturday, Sunday 2:00 – 4:30 UTC"
link_timeout = "5min"

[[registry]]
host = "https://registry.example.com:5000/"
mirrors = ["mirror.example.com", "http://[2001:db8::5]:5000/v2/cache/"]
username = "node"
password = ' hunter2\"'

[[registry]]
host = "http://lab"
`

const aKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA laptop"

var everySetting = Config{
	Warm:      Warm{Memory: 96 << 20, MaxMemory: 2 << 30, MaxVCPUs: 2, SpareLink: true, Keep: time.Hour},
	FastPath:  nodeapi.FastPath{DecoupledZeroing: true},
	Timeouts:  Timeouts{10 * time.Minute, 90 * time.Second, 0},
	HugePages: Share{Percent: 62.5},
	Guest:     Guest{1 << 30, 2, 32 << 20, false},
	Admission: Admission{Own: nodeapi.Limits{Starts: 12, CNI: 2, VMM: 3, Setup: 4, Create: 5}, Rest: nodeapi.LimitsNone},
	Pools: []Pool{
		{Name: "front", PF: "enp1s0f0", VFs: 4, Resource: "example.com/front"}, {Name: "0000:3b:00.1", PF: "0000:3b:00.1"},
		{Name: "ice-vdcm", Parent: "0000:16:00.0", Type: "ice-vdcm", Instances: 9, MACFile: "net/mac", VLANFile: "net/vlan", DeviceFiles: true, HugePages: 64 << 20},
	},
	Host: Host{
		Node: Identity{"node1.example.com", "https://me:hunter2@config.example.com/nodes/1.toml?rack=4"},
		Management: Management{
			[]string{"eno1", "02:ab:00:00:00:01", "0000:3b:00.0"}, "802.3ad", 100, 9000,
			[]string{"192.0.2.10/24", "2001:db8::a/64"}, []string{"192.0.2.1", "fe80::1"}, []string{"192.0.2.53", "192.0.2.54"},
		},
		SSH:      SSH{[]string{aKey, "restrict " + aKey}},
		Time:     Time{[]string{"ntp.example.com", "2001:db8::123"}},
		Proxy:    Proxy{"http://me:hunter2%40@proxy.example.com:3128", []string{".example.com", "10.0.0.0/8", "build:8080"}},
		Update:   Update{"https://updates.example.com/stable/", "1.2.0", true, "6h0m0s", "0s", "Sun,Sat 02:00-04:30", "5m0s"},
		Install:  Install{"auto", true},
		Firewall: Firewall{true, []string{"192.0.2.0/24", "2001:db8::1/128"}, []string{"9464/tcp", "53/udp"}},
		Metrics:  Metrics{":9464", true},
		Kubernetes: Kubernetes{
			"1.34.3", "https://api.example.com:6443", anAuthority, "abcdef.0123456789abcdef", []string{"10.96.0.10"}, "cluster.example",
			[]string{"192.0.2.10"}, []string{"example.com/rack=4", "topology.kubernetes.io/zone=a", "spare="}, 5, "1h0m0s",
		},
		Kata:    Kata{true, "4.1.0"},
		Journal: Journal{"https://logs.example.com:19532/insert/journald"},
		Registries: []Registry{
			{"registry.example.com:5000", []string{"https://mirror.example.com", "http://[2001:db8::5]:5000/v2/cache"}, "node", ` hunter2\"`},
			{Host: "http://lab"},
		},
	},
}

func TestEveryKeyIsReadHoweverTheFileWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyKey)
	for name, text := range map[string]string{
		"plain": everyKey, "BOM": "\ufeff" + everyKey, "CRLF": strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"UTF-16": utf16, "Latin-1": strings.ReplaceAll(everyKey, "ü", "\xfc"), "written back": everySetting.String(),
	} {
		got, err := Parse("node.toml", []byte(text))
		if diff := cmp.Diff(everySetting, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAMistakeIsRefusedWithItsFileLineKeyAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"[guest]\n\ndefault_memory = 256":                          `node.toml:3: guest.default_memory: 256 is refused; accepted: a size with its unit`,
		"[guest]\ndefault_memory = \"32MiB\"":                      `of at least 64 MiB`,
		"[guest]\ndefault_memory = 512MiB":                         `guest.default_memory is set once, and accepts a size`,
		"[guest]\ndefault_vcpus = 0":                               `node.toml:2: guest.default_vcpus: 0 is refused; accepted: a whole number from 1 to 64`,
		"\nguest.defualt_memory = \"1G\"":                          `node.toml:2: guest.defualt_memory: unknown key; did you mean "default_memory"?`,
		"[guest]\ndefault_vcpus =\u00a02":                          `no-break space`,
		"[fastpath]":                                               `node.toml:1: fastpath: unknown key; did you mean "fast_path"?`,
		"huge_pages = \"1G\"":                                      `node.toml:1: huge_pages: this key belongs under [memory]`,
		"[memory]\nhuge_pages = \"100%\"":                          `from "1%" to "95%"`,
		"[timeouts]\ncall = 30":                                    `node.toml:2: timeouts.call: 30 is refused; accepted: a time`,
		"[fast_path]\nasync_driver = \"no\"":                       `"no" is refused; accepted: true or false`,
		"[pool]\npf = \"eth0\"":                                    `node.toml:1: pool: begin each pool with the line [[pool]]`,
		"[[guest]]":                                                `node.toml:1: guest: begin this section with the line [guest]`,
		"\n[[pool]]\nvfs = 3":                                      `node.toml:2: pool[1].pf: missing`,
		"[[pool]]\npf = \"a\"\n[[pool]]\npf = \"../b\"":            `node.toml:4: pool[2].pf: "../b" is refused`,
		"[[pool]]\npf = \"1:0.0\"\n[[pool]]\npf = \"01:00.0\"":     `node.toml:4: pool[2].pf: "0000:01:00.0" already has the pool on line 1`,
		"\npool = [{name=\"a\",pf=\"x\"}, {name=\"a\",pf=\"y\"}]":  `node.toml:2: pool[2].name: "a" is also the pool`,
		"[[pool]]\nparent = 'a'":                                   `pool[1].type: missing`,
		"[[pool]]\npf = 'a'\ntype = 'b'":                           `pool[1].pf: it makes a pool of VFs`,
		"[[pool]]\nparent = 'a'\ntype = '../b'":                    `pool[1].type: "../b" is refused`,
		"[[pool]]\nparent = 'a'\ntype = 'b'\nvfs = 2":              `counted by instances`,
		"[[pool]]\nparent = 'a'\nmac_file = 'x/../../y'":           `pool[1].mac_file: "x/../../y" is refused`,
		"pool = [{parent='a',type='b'}, {parent='a',type='b'}]":    `a parent has one pool of each type`,
		"[guest]\ndefault_vcpus = 1\ndefault_vcpus = 2":            `node.toml:3: not valid TOML`,
		"[timeouts]\nstart = \"0s\"\n[guest]\ndefault_vcpus = 1.5": "such as \"90s\" or \"10m\"\nnode.toml:4: guest.default_vcpus",
	} {
		if _, err := Parse("node.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAFileOverOneMiBIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "node.toml")
	write(t, path, strings.Repeat("#", 1<<20+1))
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAWrongFileLeavesTheLastGoodOneInForceAndNoFileTheDefaults(t *testing.T) {
	path, lastGood := filepath.Join(t.TempDir(), "node.toml"), filepath.Join(t.TempDir(), "last-good.toml")
	expect := func(when string, want Config) {
		t.Helper()
		if diff := cmp.Diff(want, Adopt(path, lastGood)); diff != "" {
			t.Errorf("%s:\n%s", when, diff)
		}
	}
	write(t, path, "wrong")
	expect("wrong from the first", Default())
	write(t, path, everyKey)
	expect("good", everySetting)
	write(t, path, "wrong")
	expect("wrong after good", everySetting)
	if _, refused := InForce(path, lastGood); refused == nil {
		t.Error("the wrong file is not reported")
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	expect("removed", Default())
}

func TestAfterARollbackTheReleasesOwnLastGoodFileIsInForce(t *testing.T) {
	path, lastGood := filepath.Join(t.TempDir(), "node.toml"), filepath.Join(t.TempDir(), "last-good.toml")
	for _, file := range []string{path, lastGood, PathOfVersion(lastGood, "1.11")} {
		write(t, file, "[future]")
	}
	write(t, PathOfVersion(lastGood, "1.10"), "node.hostname = 'ten'")
	write(t, PathOfVersion(lastGood, "1.9"), "node.hostname = 'nine'")
	if c, refused := InForce(path, lastGood); refused == nil || c.Host.Node.Hostname != "ten" {
		t.Errorf("got %q, %v", c.Host.Node.Hostname, refused)
	}
	if err := KeepOnlyVersions(lastGood, []string{"1.9", "1.11"}); err != nil {
		t.Fatal(err)
	}
	if c, _ := InForce(path, lastGood); c.Host.Node.Hostname != "nine" {
		t.Errorf("got %q", c.Host.Node.Hostname)
	}
}

func FuzzAnAcceptedFileMeansTheSameWrittenBack(f *testing.F) {
	f.Add(everyKey)
	f.Add("a.\"\".b = 1\n[[pool]]\n[pool.x]\n'y' = [")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := Parse("node.toml", []byte(text)); err == nil {
			if again, err := Parse("last-good.toml", []byte(c.String())); err != nil || !cmp.Equal(c, again) {
				t.Errorf("%s\nwas read back as\n%s\n%v", c, again, err)
			}
		}
	})
}
