package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"fastiov/packages/internal/spelling"
)

// Sizes returns each kind's size as the source claims it, or 0 where that doesn't say.
func (r Release) Sizes(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, r.each(ctx, func(kind string, _ io.Reader, size int64) error {
		if sizes[kind] = max(size, 0); size > limits[kind] {
			return tooLarge(kind)
		}
		return nil
	})
}

// Download copies the files into a folder, and tells progress of each piece. After an error, none of them may be used.
func (r Release) Download(ctx context.Context, folder string, progress func(bytes int)) error {
	return r.each(ctx, func(kind string, from io.Reader, _ int64) error {
		to, err := os.Create(filepath.Join(folder, r.files[kind].name))
		if err != nil {
			return err
		}
		return errors.Join(r.copyChecked(kind, io.MultiWriter(to, meter{ctx, progress}), from), to.Close())
	})
}

func (r Release) copyChecked(kind string, to io.Writer, from io.Reader) error {
	digest := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(to, digest), io.LimitReader(from, limitOf(kind)+1), make([]byte, spelling.MiB))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("it is truncated: the server broke off after %d bytes", size)
	case err != nil:
		return err
	case size > limitOf(kind):
		return tooLarge(kind)
	case fmt.Sprintf("%x", digest.Sum(nil)) != r.files[kind].digest:
		return fmt.Errorf("it is truncated or changed: its %d bytes don't have the checksum that was signed", size)
	}
	return nil
}

func limitOf(kind string) int64 { return cmp.Or(limits[kind], extensionLimit) }

func (r Release) each(ctx context.Context, use func(kind string, from io.Reader, size int64) error) error {
	for _, kind := range slices.Sorted(maps.Keys(r.files)) {
		from, size, err := r.source.open(ctx, r.files[kind].name)
		if err == nil {
			err = use(kind, from, size)
			_ = from.Close()
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", r.source, r.files[kind].name, err)
		}
	}
	return nil
}

func tooLarge(kind string) error {
	return fmt.Errorf("it is larger than the %s that a node has for it", spelling.FormatSize(limitOf(kind)))
}

// meter also lets a copy from a local file be interrupted.
type meter struct {
	ctx      context.Context
	progress func(bytes int)
}

func (m meter) Write(piece []byte) (int, error) {
	m.progress(len(piece))
	return len(piece), context.Cause(m.ctx)
}
