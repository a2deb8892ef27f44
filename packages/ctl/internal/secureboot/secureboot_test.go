package secureboot

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"debug/pe"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/foxboron/go-uefi/authenticode"
	"github.com/foxboron/go-uefi/efi/signature"
	"github.com/foxboron/go-uefi/efi/util"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

type signer struct {
	key         *rsa.PrivateKey
	certificate *x509.Certificate
}

// newSigner's certificates are long expired, as firmware has no trusted clock.
func newSigner(name string, issuer *signer) *signer {
	s := &signer{get(rsa.GenerateKey(rand.Reader, 1024)), &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}}
	if issuer == nil {
		issuer = s
	}
	s.certificate = get(x509.ParseCertificate(get(x509.CreateCertificate(rand.Reader, s.certificate, issuer.certificate, s.key.Public(), issuer.key))))
	return s
}

const programSize = 1024

// program is a PE file's headers, and then zeros.
func program(signers ...*signer) *authenticode.PECOFFBinary {
	file := []byte("MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE\x00\x00")
	optional := pe.OptionalHeader64{Magic: 0x20b, SizeOfHeaders: 512, NumberOfRvaAndSizes: 16}
	file = get(binary.Append(file, binary.LittleEndian, pe.FileHeader{Machine: pe.IMAGE_FILE_MACHINE_AMD64, SizeOfOptionalHeader: uint16(binary.Size(optional))}))
	file = get(binary.Append(file, binary.LittleEndian, optional))
	p := get(authenticode.Parse(bytes.NewReader(append(file, make([]byte, programSize-len(file))...))))
	for _, s := range signers {
		get(p.Sign(s.key, s.certificate))
	}
	return p
}

func list(entries ...[]byte) []byte {
	var lists signature.SignatureDatabase
	for _, entry := range entries {
		kind := signature.CERT_X509_GUID
		if len(entry) == crypto.SHA256.Size() {
			kind = signature.CERT_SHA256_GUID
		}
		must(lists.Append(kind, util.EFIGUID{}, entry))
	}
	return lists.Bytes()
}

func TestAFileIsJudgedAsTheFirmwareWould(t *testing.T) {
	ours, stranger := newSigner("ours", nil), newSigner("stranger", nil)
	issued := newSigner("issued", ours)
	db, hash := list(ours.certificate.Raw), program().Hash(crypto.SHA256)
	tampered := program(ours).Bytes()
	tampered[programSize-1]++
	unknownKind := list(hash)
	unknownKind[0]++

	for name, c := range map[string]struct {
		file, db, dbx []byte
		off           bool
		want          string
	}{
		"signed":            {file: program(ours).Bytes(), db: db, want: "<nil>"},
		"after an odd list": {file: program(ours).Bytes(), db: append(unknownKind, db...), want: "<nil>"},
		"signed twice":      {file: program(stranger, ours).Bytes(), db: db, want: "<nil>"},
		"by an issued key":  {file: program(issued).Bytes(), db: db, want: "<nil>"},
		"listed by hash":    {file: program().Bytes(), db: list(hash), want: "<nil>"},
		"not enforced":      {file: program().Bytes(), off: true, want: "<nil>"},
		"unsigned":          {file: program().Bytes(), db: db, want: "no valid signature"},
		"tampered":          {file: tampered, db: db, want: "no valid signature"},
		"by a stranger":     {file: program(stranger).Bytes(), db: db, want: `signed by "CN=stranger", whose certificate is not in db`},
		"by a revoked key":  {file: program(issued).Bytes(), db: db, dbx: list(issued.certificate.Raw), want: "revoked"},
		"revoked by hash":   {file: program(ours).Bytes(), db: db, dbx: list(hash), want: "revoked"},
		"no program":        {file: []byte("<html>"), db: db, want: "would refuse uki.efi"},
	} {
		f := Firmware{t.TempDir()}
		must(os.MkdirAll(f.Root+variables, 0o700))
		for name, value := range map[string][]byte{switchedOn: {map[bool]byte{false: 1}[c.off]}, allowed: c.db, forbidden: c.dbx} {
			must(os.WriteFile(f.Root+variables+name, append([]byte{6, 0, 0, 0}, value...), 0o600))
		}
		must(os.WriteFile(f.Root+"/uki.efi", c.file, 0o600))
		if got := fmt.Sprint(f.Check(f.Root + "/uki.efi")); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
