package release

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzAListNamesOnlyPlainFilesOfTheirOwnVersion(f *testing.F) {
	digest := strings.Repeat("0f", 32)
	for _, name := range []string{"fastiov_1.2.efi", "./fastiov_3_" + digest[:32] + ".usr.raw", "../fastiov_1.efi", "fastiov_1.efi/../../x"} {
		f.Add(digest + " *" + name + "\r\n")
	}
	f.Fuzz(func(t *testing.T, list string) {
		for version, files := range parseList([]byte(list)) {
			for kind, file := range files {
				if filepath.Base(file.name) != file.name || !strings.HasPrefix(file.name, "fastiov_"+version) || limits[kind] == 0 || len(file.digest) != 64 {
					t.Errorf("version %q has %q: %+v", version, kind, file)
				}
			}
		}
	})
}
