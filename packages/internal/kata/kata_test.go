package kata

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"fastiov/packages/internal/nodeapi"
)

// load takes the text of configuration.toml, and then those of its drop-ins.
func load(t *testing.T, texts ...string) (Settings, error) {
	folder := t.TempDir()
	err := os.Mkdir(filepath.Join(folder, "config.d"), 0o700)
	for i, text := range texts {
		name := []string{"configuration.toml", "config.d/10-a.toml", "config.d/20-b.toml"}[i]
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return Load(folder)
}

const everyKey = `
[hypervisor.qemu]
path = "/opt/kata/bin/qemu"
default_vcpus = 1.5
default_maxvcpus = -1
default_memory = 2048
kernel_params = "cgroup_no_v1=all quiet"
enable_hugepages = false
enable_annotations = ["default_.*", "kernel_params"]
guest_hook_path = ""
[agent.kata]
enable_debug = true
kernel_modules = ["igbvf  debug=3"]
debug_console_enabled = true
[runtime]
enable_debug = false
enable_vcpus_pinning = true
vfio_mode = "vfio"
sandbox_bind_mounts = []
`

func TestEachKeyIsHonouredOrListedAndTheLastDropInWins(t *testing.T) {
	got, err := load(t, "\ufeff"+everyKey, "hypervisor.qemu.default_memory = 'wrong'", "[hypervisor.qemu]\r\ndefault_memory = 128")
	want := Settings{
		Tuning: nodeapi.Tuning{
			KernelParams: []string{"quiet"}, Modules: []string{"igbvf debug=3"}, VFIO: true, PinVCPUs: true, Debug: true, DebugConsole: true,
		},
		DefaultMemory: 128 << 20, DefaultVCPUs: 2, MaxVCPUs: 64, EnabledAnnotations: []string{"default_.*", "kernel_params"}, Files: got.Files,
		Ineffective: []string{
			"hypervisor.enable_hugepages", "hypervisor.guest_hook_path", "cgroup_no_v1 in hypervisor.kernel_params",
			"hypervisor.path", "runtime.sandbox_bind_mounts",
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" || len(got.Files) != 3 {
		t.Errorf("%v, from %v\n%s", err, got.Files, diff)
	}
}

func TestAMistakeOrABrokenPromiseIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"\n[hypervisor.qemu":                         "configuration.toml:2: not valid TOML",
		"hypervisor.qemu.default_memory = '2G'":      `configuration.toml: hypervisor.default_memory: "2G" is refused; accepted: a whole number of MiB`,
		"hypervisor.qemu.default_memory = 32":        "from 64 up",
		"hypervisor.qemu.default_vcpus = nan":        "a number of vCPUs",
		"hypervisor.qemu.confidential_guest = true":  "hypervisor.confidential_guest: it is refused, since guests are not confidential",
		"hypervisor.qemu.kernel_params = 'init=/sh'": "init is refused",
		"hypervisor.qemu.kernel_params = 'a -- b'":   `"--" is refused`,
		`hypervisor.qemu.kernel_params = 'a="b c"'`:  "with no quote or space",
		"hypervisor.qemu.enable_annotations = ['(']": "regular expressions",
		"agent.kata.kernel_modules = ['../x']":       "a module's name",
		"runtime.vfio_mode = 'host'":                 `"guest-kernel" or "vfio"`,
		"runtime.vfio_mode = ['vfio']":               `"guest-kernel" or "vfio"`,
		"runtime.sandbox_bind_mounts = ['/']":        "it is refused",
		strings.Repeat("#", 1<<20+1):                 "larger than 1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAnAnnotationChangesOnlyItsPod(t *testing.T) {
	node, _ := load(t, everyKey)
	pod, err := node.With(map[string]string{
		hypervisorPrefix + "default_memory": "512", hypervisorPrefix + "default_max_vcpus": "3", hypervisorPrefix + "kernel_params": "nosmt",
		configPrefix + "agent.kernel_modules": "a x=1; b;", configPrefix + "runtime.vfio_mode": "guest-kernel",
		"io.katacontainers.enable_vcpus_pinning": "false", "io.katacontainers.pkg.oci.container_type": "pod_sandbox",
	})
	want := nodeapi.Tuning{KernelParams: []string{"quiet", "nosmt"}, Modules: []string{"a x=1", "b"}, Debug: true, DebugConsole: true}
	if diff := cmp.Diff(want, pod.Tuning); err != nil || diff != "" || pod.DefaultMemory != 512<<20 || pod.MaxVCPUs != 3 {
		t.Errorf("got %+v, %v\n%s", pod, err, diff)
	}
	if len(node.KernelParams) != 1 || !node.VFIO {
		t.Errorf("the node's settings became %+v", node)
	}
}

func TestAnAnnotationThatIsNotEnabledOrNotHonouredFailsThePod(t *testing.T) {
	node, _ := load(t)
	for _, c := range [][3]string{
		{hypervisorPrefix + "default_memory", "512", "enable_annotations in /etc/kata-containers does not list it"},
		{hypervisorPrefix + "enable_iommu", "true", "no such setting"},
		{configPrefix + "agent.policy", "", "no such setting"},
		{hypervisorPrefix + "kernel_params", "agent.debug_console", "agent.debug_console in hypervisor.kernel_params would have no effect"},
		{hypervisorPrefix + "kernel_params", "dma-doorbell=0", "dma-doorbell is refused"},
		{hypervisorPrefix + "kernel_params", strings.Repeat("a ", 513), "up to 1024 bytes"},
	} {
		if _, err := node.With(map[string]string{c[0]: c[1]}); err == nil || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%s: got %v, want %s", c[0], err, c[2])
		}
	}
}

func FuzzNoSettingGivesTheKernelAQuoteOrAnInit(f *testing.F) {
	f.Add(everyKey, "a=b\tinit=/x")
	f.Fuzz(func(t *testing.T, file, annotated string) {
		s, err := load(t, file)
		if err == nil {
			s, _ = s.With(map[string]string{hypervisorPrefix + "kernel_params": annotated})
		}
		line := " " + strings.Join(s.KernelParams, " ") + " "
		if len(line) > longestParams+3 || strings.ContainsAny(line, "\"\t\n\x00") || strings.Contains(line, " init=") || strings.Contains(line, " -- ") {
			t.Errorf("the kernel gets %q", line)
		}
	})
}
