// Package secureboot asks whether the firmware would start a file.
package secureboot

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/foxboron/go-uefi/authenticode"
	"github.com/foxboron/go-uefi/efi/signature"
)

const (
	variables  = "/sys/firmware/efi/efivars/"
	switchedOn = "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
	allowed    = "db-d719b2cb-3d3a-4596-a3bc-dad00e67656f"
	forbidden  = "dbx-d719b2cb-3d3a-4596-a3bc-dad00e67656f"
)

// Firmware is a machine's. Root comes before the paths of its variables.
type Firmware struct{ Root string }

func (f Firmware) variable(name string) ([]byte, error) {
	const attributes = 4
	content, err := os.ReadFile(f.Root + variables + name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return content[min(attributes, len(content)):], err
}

// On reports whether Secure Boot is enforced.
func (f Firmware) On() bool {
	value, _ := f.variable(switchedOn)
	return bytes.Equal(value, []byte{1})
}

// database holds certificates, and hashes of single files.
type database [][]byte

// database passes over the kinds of list that the library can't read, where it would itself stop.
func (f Firmware) database(name string) (entries database, _ error) {
	const sizeOffset, headerSize = 16, 28
	content, err := f.variable(name)
	for len(content) >= headerSize {
		size := min(len(content), max(headerSize, int(binary.LittleEndian.Uint32(content[sizeOffset:]))))
		if list, err := signature.ReadSignatureList(bytes.NewReader(content[:size])); err == nil {
			for _, entry := range list.Signatures {
				entries = append(entries, entry.Data)
			}
		}
		content = content[size:]
	}
	return entries, err
}

// lists reports whether the database has a file's hash, or one of its signers, or the issuer of one.
func (d database) lists(hash []byte, signers []*x509.Certificate) bool {
	return slices.ContainsFunc(d, func(entry []byte) bool {
		listed, err := x509.ParseCertificate(entry)
		if err != nil {
			return bytes.Equal(entry, hash)
		}
		return slices.ContainsFunc(signers, func(signer *x509.Certificate) bool {
			return signer.Equal(listed) || signer.CheckSignatureFrom(listed) == nil
		})
	})
}

// Check fails if Secure Boot would refuse a file. systemd-boot does not go on to another entry after that,
// so the node would stand in its firmware.
func (f Firmware) Check(path string) error {
	if !f.On() {
		return nil
	}
	refuse := func(why string) error {
		return fmt.Errorf("the firmware's Secure Boot would refuse %s: %s", filepath.Base(path), why)
	}
	hash, signers, err := examine(path)
	if err != nil {
		return refuse(err.Error())
	}
	revoked, _ := f.database(forbidden) // What can't be read there is no reason to hold every update back.
	trusted, err := f.database(allowed)
	switch {
	case revoked.lists(hash, signers):
		return refuse("it or its key is revoked, in dbx")
	case trusted.lists(hash, signers):
		return nil
	case len(signers) == 0:
		return refuse("it has no valid signature; build it with secure-boot.key in FASTIOV_KEYS")
	}
	return errors.Join(refuse(fmt.Sprintf("it is signed by %q, whose certificate is not in db", signers[0].Subject)), err)
}

// examine returns a program's hash, and the certificates of its valid signatures.
func examine(path string) (hash []byte, signers []*x509.Certificate, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = file.Close() }()
	program, err := authenticode.Parse(file)
	if err != nil {
		return nil, nil, err
	}
	hash = program.Hash(crypto.SHA256)
	blocks, err := program.Signatures()
	for _, block := range blocks {
		signed, err := authenticode.ParseAuthenticode(block.Certificate)
		if err != nil || !bytes.Equal(signed.Digest, hash) {
			continue
		}
		for _, certificate := range signed.Pkcs.Certs {
			if valid, _ := signed.Pkcs.Verify(certificate); valid {
				signers = append(signers, certificate)
			}
		}
	}
	return hash, signers, err
}
