package pcidp

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fastiov/packages/internal/device"
)

func load(t *testing.T, text string) ([]Resource, error) {
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

// selected numbers the VFs of eth0 that a resource takes.
func selected(resource Resource) (numbers string) {
	for index := range 7 {
		vf := device.VF{Address: fmt.Sprint("0000:01:10.", index), PF: "0000:01:00.0", Index: index}
		if resource.Selects(device.Identity{VF: vf, Vendor: "8086", Device: "10ca", PFName: "eth0", Drivers: []string{"vfio-pci", "igbvf"}}) {
			numbers += fmt.Sprint(index)
		}
	}
	return numbers
}

func TestAVFMustMatchEachKeyOfOneSelector(t *testing.T) {
	for selectors, want := range map[string]string{
		`{"vendors": ["15b3", "8086"], "devices": ["0x10CA"], "drivers": ["igbvf"], "isRdma": false}`: "0123456",
		`{"vendors": ["8086"], "devices": ["154c"]}`:                                                  "",
		`{"drivers": ["iavf"]}`:                                                    "",
		`{"pfNames": ["eth0#0-2,5"]}`:                                              "0125",
		`{"pfNames": ["eth1"]}`:                                                    "",
		`{"rootDevices": ["01:00.0#6"], "linkTypes": ["ether"]}`:                   "6",
		`[{"pciAddresses": ["0000:01:10.3"]}, {"pfNames": "eth0#4", "pKeys": []}]`: "34",
	} {
		resources, err := load(t, "\ufeff"+`{"resourceList": [{"resourceName": "a", "selectors": `+selectors+`}]}`)
		if err != nil || resources[0].Name != "intel.com/a" || selected(resources[0]) != want {
			t.Errorf("%s: got %v, %v", selectors, resources, err)
		}
	}
}

func TestAWrongResourceIsNamedAndTheOthersAreOffered(t *testing.T) {
	for entry, want := range map[string]string{
		`"resourceName": "a", "selectors": {"isRdma": true}`:                "isRdma: this node can't select by it",
		`"resourceName": "a", "selectors": {"pfName": ["eth0"]}`:            `did you mean "pfNames"?`,
		`"resourceName": "a", "selectors": {"pfNames": ["eth0#3-1"]}`:       `"eth0#3-1" is refused`,
		`"resourceName": "a", "selectors": {"vendors": [8086]}`:             "each in quotes",
		`"resourceName": "a", "deviceType": "accelerator", "selectors": {}`: `"accelerator" is refused`,
		`"resourceName": "a", "additionalInfo": {}, "selectors": {}`:        `unknown field "additionalInfo"`,
		`"resourceName": "../a", "selectors": {}`:                           `"intel.com/../a" is refused`,
		`"resourceName": "a"`: "selectors: missing",
		`"resourceName": "b", "resourcePrefix": "example.com", "selectors": {}`: "listed twice",
	} {
		resources, err := load(t, `{"resourceList": [{"resourceName": "b", "resourcePrefix": "example.com", "selectors": {}}, {`+entry+`}]}`)
		if len(resources) != 1 || err == nil || !strings.Contains(err.Error(), "resourceList[1] is not offered") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v", entry, resources, err)
		}
	}
	if resources, err := load(t, "{\n\"resourceList\": [,]}"); resources == nil || err == nil || !strings.Contains(err.Error(), "config.json:2: ") {
		t.Errorf("got %v, %v", resources, err)
	}
}

func FuzzAResourcesNameIsSafeInAPath(f *testing.F) {
	f.Add(`{"resourceList": [{"resourceName": "a", "selectors": [{"pfNames": ["eth0#1-2"]}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		resources, _ := load(t, text)
		for _, resource := range resources {
			if selected(resource); strings.Count(resource.Name, "/") != 1 || !filepath.IsLocal(resource.Name) {
				t.Errorf("accepted %q", resource.Name)
			}
		}
	})
}
