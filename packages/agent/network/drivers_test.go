package network

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestADriverLoadsAfterWhatItNeedsAndAnUnknownDeviceIsNamed(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"modules.alias": "# a comment\nalias pci:v00008086d000010CAsv*sd*bc*sc*i* igbvf\nalias pci:v00008086d00001889sv*sd*bc*sc*i* fast_vf\n",
		"modules.dep":   "net/igbvf.ko:\nnet/fast-vf.ko: lib/upper.ko lib/lower.ko\n",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	modules, err := modulesFor(folder, "pci:v00008086d00001889sv00008086sd00000000bc02sc00i00")
	if !slices.Equal(modules, []string{"lib/lower.ko", "lib/upper.ko", "net/fast-vf.ko"}) || err != nil {
		t.Errorf("got %v, %v", modules, err)
	}
	if _, err := modulesFor(folder, "pci:v000014E4d000016DCsv0sd0bc02sc00i00"); err == nil || !strings.Contains(err.Error(), "v000014E4d000016DC") {
		t.Errorf("got %v", err)
	}
}
