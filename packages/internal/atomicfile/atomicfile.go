// Package atomicfile replaces a file so that a reader, or a crash, finds the old text or the new.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write replaces path. Until then, the new text is beside it, under a name that begins with a dot.
func Write(path string, text []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Persist is Write for a file that must outlast a power cut from the moment that it returns.
func Persist(path string, text []byte) error {
	if err := Write(path, text); err != nil {
		return err
	}
	return SyncName(path)
}

// SyncName has a file's new name outlast a power cut.
func SyncName(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
