package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/spelling"
)

// A system extension is three files: STEM.raw, the list STEM.SHA256SUMS, and that list's signature.
const (
	extensionKind  = "extension"
	extensionLimit = 4 * spelling.GiB
)

func (s Source) findExtension(ctx context.Context, stem string) (Release, error) {
	list, err := s.readSigned(ctx, stem+".SHA256SUMS")
	if err != nil {
		return Release{}, fmt.Errorf("%s: %w", s, err)
	}
	// The name has the version, so no other version's list can stand in.
	match := regexp.MustCompile(`(?m)^([0-9a-f]{64}) [ *]` + regexp.QuoteMeta(stem) + `\.raw\r?$`).FindSubmatch(list)
	if match == nil {
		return Release{}, fmt.Errorf("%s: %s.SHA256SUMS does not list %[2]s.raw", s, stem)
	}
	return Release{files: map[string]file{extensionKind: {stem + ".raw", string(match[1])}}, source: s}, nil
}

// VerifyExtension fails unless the source has an extension as it was signed.
func (s Source) VerifyExtension(ctx context.Context, stem string) error {
	r, err := s.findExtension(ctx, stem)
	if err != nil {
		return err
	}
	return r.each(ctx, func(kind string, from io.Reader, _ int64) error { return r.copyChecked(kind, io.Discard, from) })
}

// CopyExtension downloads an extension's files into a folder. Verify them there before their use.
func (s Source) CopyExtension(ctx context.Context, stem, folder string) error {
	r, err := s.findExtension(ctx, stem)
	if err == nil {
		err = r.Download(ctx, folder, func(int) {})
	}
	if err != nil {
		return err
	}
	for _, name := range []string{stem + ".SHA256SUMS", stem + ".SHA256SUMS.gpg"} {
		text, failure := s.readSmall(ctx, name)
		if failure == nil {
			failure = atomicfile.Write(filepath.Join(folder, name), text)
		}
		err = errors.Join(err, failure)
	}
	return err
}
