package spelling

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// VersionPattern matches a release's version. systemd-boot orders these as CompareVersions does.
const VersionPattern = `[0-9]+(?:\.[0-9]+)*`

var wholeVersion = regexp.MustCompile(`^` + VersionPattern + `$`)

// Version reads a release's version, with or without a "v". A partition's name has room for 21 characters of it.
func Version(text string) (version string, ok bool) {
	version = strings.TrimPrefix(strings.ToLower(text), "v")
	return version, len(version) <= 21 && wholeVersion.MatchString(version)
}

// CompareVersions is negative if a is the older.
func CompareVersions(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(a, b string) int {
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
}
