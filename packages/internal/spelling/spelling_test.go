package spelling

import "testing"

func TestPCIAddressesAreReadAsToolsPrintThem(t *testing.T) {
	for text, want := range map[string]string{
		"0000:3b:00.1": "0000:3b:00.1", "3B:00.1": "0000:3b:00.1", " pci@0000:3b:00.1 ": "0000:3b:00.1",
		"pci/0000:3b:00.1": "0000:3b:00.1", "10000:01:1f.7": "10000:01:1f.7",
		"3b:20.0": "", "3b:00.8": "", "3b:00": "", "eth0": "", "../../x": "", "": "",
	} {
		if got, ok := PCIAddress(text); got != want || ok != (want != "") {
			t.Errorf("PCIAddress(%q) = %q, %t; want %q", text, got, ok, want)
		}
	}
}

func TestOnlyUnicastMACsAreReadInAnySpelling(t *testing.T) {
	for _, text := range []string{"02:ab:00:00:00:01", "02-AB-00-00-00-01", "02ab.0000.0001", " 02AB00000001"} {
		if mac, ok := MAC(text); !ok || mac.String() != "02:ab:00:00:00:01" {
			t.Errorf("MAC(%q) = %s, %t", text, mac, ok)
		}
	}
	for _, text := range []string{"01:00:5e:00:00:01", "00:00:00:00:00:00", "02:ab:00:00:00", "02:00:00:00:00:00:00:01", ""} {
		if mac, ok := MAC(text); ok {
			t.Errorf("MAC(%q) was read as %s", text, mac)
		}
	}
}

func TestSizesNeedAUnitAndCountInPowersOf1024(t *testing.T) {
	for _, text := range []string{"512MiB", "512Mi", "512M", "512 mb", "0.5GiB", "524288k", "536870912 B", "512\u00a0MiB"} {
		if bytes, ok := Size(text); !ok || bytes != 512*MiB {
			t.Errorf("Size(%q) = %d, %t", text, bytes, ok)
		}
	}
	for _, text := range []string{"512", "1,024MiB", "-1GiB", "1e3M", "GiB", "2 pages", "99999999999999999999T", ""} {
		if bytes, ok := Size(text); ok {
			t.Errorf("Size(%q) was read as %d", text, bytes)
		}
	}
}

func TestASlipFindsItsKeyAndAStrangerFindsNone(t *testing.T) {
	known := []string{"default_memory", "default_vcpus", "vlanQoS"}
	for name, want := range map[string]string{
		"default_memroy": "default_memory", "Default-VCPUs": "default_vcpus", "vcpus": "default_vcpus", "vlan_qos": "vlanQoS", "colour": "",
	} {
		if got, _ := Nearest(name, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", name, got, want)
		}
	}
}
