// Package release finds a release in a folder or on a server, and takes its files only as they were signed.
package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"fastiov/packages/ctl/internal/web"
	"fastiov/packages/internal/config"
)

// Source is a folder of release files.
type Source struct {
	// Location has passed config.UpdateSource.
	Location string
	// Keys are the OpenPGP keys that may sign a release.
	Keys   []byte
	Config config.Config
}

func (s Source) String() string { return config.RedactURL(s.Location) }

// open gives a size of -1 if the server doesn't say.
func (s Source) open(ctx context.Context, name string) (_ io.ReadCloser, size int64, _ error) {
	if filepath.IsAbs(s.Location) {
		return openFile(filepath.Join(s.Location, name))
	}
	address, _ := url.JoinPath(s.Location, name) // It has been parsed before.
	download, err := web.Get(ctx, address, s.Config)
	if err != nil {
		return nil, 0, err
	}
	return download, download.Size, nil
}

func openFile(path string) (io.ReadCloser, int64, error) {
	info, err := os.Stat(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, 0, failure.Err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	return file, info.Size(), err
}

const maxListSize = 1 << 20

func (s Source) readSmall(ctx context.Context, name string) (text []byte, _ error) {
	file, _, err := s.open(ctx, name)
	if err == nil {
		defer func() { _ = file.Close() }()
		text, err = io.ReadAll(io.LimitReader(file, maxListSize+1))
	}
	if len(text) > maxListSize {
		err = errors.New("larger than 1 MiB")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
