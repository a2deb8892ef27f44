// Package delivery brings node.toml to a node: from its boot disk, a credential or a URL.
package delivery

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"fastiov/packages/internal/atomicfile"
	"fastiov/packages/internal/config"
)

// RecordFolder has a file for each source, with the digest of what it last gave.
const RecordFolder = "/var/lib/fastiov/delivered"

// URL is the source that a node asks last. The others may give only what it takes to reach that.
const URL = "url"

// Inbox is where a node.toml arrives.
type Inbox struct {
	ConfigPath, RecordFolder string
}

// Offer takes a source's text if that has changed since the source's last offer, so that an edit on the node
// outlasts a reboot. A wrong text is taken too: the node then names its mistakes, and it can be mended in place.
func (in Inbox) Offer(source string, text []byte) (taken bool, _ error) {
	record, digest := filepath.Join(in.RecordFolder, source), fmt.Appendf(nil, "%x\n", sha256.Sum256(text))
	if last, _ := os.ReadFile(record); bytes.Equal(last, digest) {
		return false, nil
	}
	if err := in.Replace(text); err != nil {
		return false, err
	}
	if err := errors.Join(os.MkdirAll(in.RecordFolder, 0o700), os.RemoveAll(filepath.Join(in.RecordFolder, URL))); err != nil {
		return true, err
	}
	return true, atomicfile.Write(record, digest)
}

// Replace makes text the node's file, and keeps the one before it.
func (in Inbox) Replace(text []byte) error {
	// It would be a valid file, and take the node's keys and addresses away. \xff stands for UTF-16's byte-order mark.
	if len(bytes.Trim(text, " \t\r\n\x00\ufeff\xff")) == 0 {
		return errors.New("it is empty, as a failed copy leaves a file; for the defaults, give it the line `version = 1`")
	}
	if err := os.MkdirAll(filepath.Dir(in.ConfigPath), 0o755); err != nil {
		return err
	}
	previous, err := config.ReadFile(in.ConfigPath)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case err == nil && bytes.Equal(previous, text):
		return nil
	case err == nil:
		err = atomicfile.Write(in.ConfigPath+".previous", previous)
	}
	if err != nil {
		return err
	}
	// Or a power cut could keep the record of an offer, and lose its file.
	return atomicfile.Persist(in.ConfigPath, text)
}
