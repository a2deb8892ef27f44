package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"fastiov/packages/internal/spelling"
)

// The kinds of file that an update has, by the ends of their names.
const (
	UKI       = "efi"
	usr       = "usr.raw"
	usrVerity = "usr-verity.raw"
)

// limits are the room that the disk layout has for each kind.
var limits = map[string]int64{UKI: 256 * spelling.MiB, usr: 2048 * spelling.MiB, usrVerity: 64 * spelling.MiB}

// sumLine lets through only names that are safe in a path.
var sumLine = regexp.MustCompile(`^([0-9a-f]{64}) [ *](?:\./)?(fastiov_(` + spelling.VersionPattern +
	`)(?:\.(efi)|_[0-9a-f-]{32,36}\.(usr\.raw|usr-verity\.raw)))$`)

type file struct{ name, digest string }

// Release is one version's update files, as a signed list names them.
type Release struct {
	Version string
	files   map[string]file
	source  Source
}

// Find returns a version, or with none given the newest.
func (s Source) Find(ctx context.Context, version string) (Release, error) {
	r, err := s.find(ctx, version)
	if err != nil {
		return Release{}, fmt.Errorf("%s: %w", s, err)
	}
	return r, nil
}

func (s Source) find(ctx context.Context, version string) (Release, error) {
	list, err := s.readSigned(ctx, "SHA256SUMS")
	if err != nil {
		return Release{}, err
	}
	offered := parseList(list)
	if len(offered) == 0 {
		return Release{}, errors.New("SHA256SUMS lists no update of FastIOV OS")
	}
	newest := slices.MaxFunc(slices.Collect(maps.Keys(offered)), spelling.CompareVersions)
	if version == "" {
		version = newest
	}
	if offered[version] == nil {
		list, err := s.readSigned(ctx, "fastiov_"+version+".SHA256SUMS")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Release{}, err
		}
		if offered = parseList(list); offered[version] == nil {
			return Release{}, fmt.Errorf("there is no version %s; the newest is %s", version, newest)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(limits)) {
		if offered[version][kind].name == "" {
			return Release{}, fmt.Errorf("version %s is incomplete: its list has no file that ends in .%s", version, kind)
		}
	}
	return Release{version, offered[version], s}, nil
}

// parseList returns each version's files, by their kind.
func parseList(list []byte) map[string]map[string]file {
	versions := map[string]map[string]file{}
	for line := range strings.Lines(string(list)) {
		match := sumLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			continue
		}
		version, ok := spelling.Version(match[3])
		if !ok {
			continue
		}
		if versions[version] == nil {
			versions[version] = map[string]file{}
		}
		versions[version][match[4]+match[5]] = file{name: match[2], digest: match[1]}
	}
	return versions
}
