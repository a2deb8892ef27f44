package template

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Serve answers requests until there are none. save fills a template's empty files. If it fails,
// that is recorded, and guests of the shape go on booting.
func (s Store) Serve(save func(Shape, *Template) error) error {
	for {
		requests, err := os.ReadDir(s.requests())
		if len(requests) == 0 {
			return ignoreMissing(err)
		}
		for _, request := range requests {
			if shape, ok := parseShape(request.Name()); ok {
				err = s.make(shape, save)
			}
			// A request that stayed would have systemd start this again without end.
			if err = errors.Join(err, os.RemoveAll(filepath.Join(s.requests(), request.Name()))); err != nil {
				return err
			}
		}
	}
}

func parseShape(name string) (shape Shape, ok bool) {
	// The last two may be missing, and any other mistake changes the name.
	_, _ = fmt.Sscanf(name, shapeFormat+growthFormat, &shape.MemoryBytes, &shape.VCPUs, &shape.SpareBytes, &shape.MaxVCPUs)
	shape.VFIO = strings.HasSuffix(name, vfioSuffix)
	shape.MemoryBytes, shape.SpareBytes = shape.MemoryBytes<<20, shape.SpareBytes<<20
	return shape, shape.String() == name && shape.MemoryBytes > 0 && shape.MemoryBytes <= MaxMemory && shape.VCPUs > 0
}

func (s Store) make(shape Shape, save func(Shape, *Template) error) error {
	folder, err := s.folderOf(shape)
	if err != nil || isSettled(folder) {
		return err
	}
	draft := filepath.Join(s.Folder, "draft")
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700), os.MkdirAll(filepath.Dir(folder), 0o700)); err != nil {
		return err
	}
	made, err := open(draft, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	failure := save(shape, made)
	if failure = errors.Join(failure, made.Close()); failure == nil {
		failure = s.makeRoom(sizeOf(draft))
	}
	if failure != nil {
		if err := made.Condemn(failure); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(folder), os.Chtimes(draft, time.Time{}, time.Now()), os.Rename(draft, folder))
}

// makeRoom removes the templates that were used longest ago. It spares those in recent use,
// or many sizes in turn would each push another out.
func (s Store) makeRoom(bytes int64) error {
	entries, err := s.List()
	for _, entry := range entries {
		bytes += entry.Bytes
	}
	for _, entry := range slices.Backward(entries) {
		if bytes > s.Budget && time.Since(entry.used) >= retryAfter {
			bytes, err = bytes-entry.Bytes, errors.Join(err, os.RemoveAll(entry.folder))
		}
	}
	if err == nil && bytes > s.Budget {
		return fmt.Errorf("the templates in use leave it no room in their %d MiB", s.Budget>>20)
	}
	return err
}

func sizeOf(folder string) (bytes int64) {
	for _, name := range []string{memoryFile, devicesFile, failureFile} {
		var file syscall.Stat_t
		if syscall.Stat(filepath.Join(folder, name), &file) == nil {
			bytes += file.Blocks * 512
		}
	}
	return bytes
}

// Entry describes a template, or the failure to make one.
type Entry struct {
	Shape   Shape
	Bytes   int64
	Failure string
	used    time.Time
	folder  string
}

// List returns the entries, beginning with the one that was used last.
func (s Store) List() (entries []Entry, err error) {
	folders, err := os.ReadDir(filepath.Join(s.Folder, "made"))
	for _, folder := range folders {
		info, err := folder.Info()
		if err != nil {
			continue
		}
		entry := Entry{used: info.ModTime(), folder: filepath.Join(s.Folder, "made", folder.Name())}
		entry.Shape, _ = parseShape(folder.Name()[:max(strings.LastIndex(folder.Name(), "-"), 0)])
		failure, _ := os.ReadFile(filepath.Join(entry.folder, failureFile))
		entry.Failure, entry.Bytes = string(failure), sizeOf(entry.folder)
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.used.Compare(a.used), strings.Compare(a.folder, b.folder)) })
	return entries, ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
