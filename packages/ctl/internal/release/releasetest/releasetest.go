// Package releasetest publishes small releases for tests.
package releasetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Signer is an operator's key.
type Signer struct {
	key *openpgp.Entity
	// Public is what a node that trusts the key has.
	Public []byte
}

// NewSigner makes a key.
func NewSigner(t *testing.T) Signer {
	key, err := openpgp.NewEntity("test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	must(t, err)
	var public bytes.Buffer
	must(t, key.Serialize(&public))
	return Signer{key, public.Bytes()}
}

// Names lists a version's update files.
func Names(version string) []string {
	const uuid = "_77666d40-2630-5116-acd0-df337019f111"
	name := "fastiov_" + version
	return []string{name + ".efi", name + uuid + ".usr-verity.raw", name + uuid + ".usr.raw"}
}

// Publish writes a version into a folder, as copying out/release there would. Each file holds its name.
func Publish(t *testing.T, folder, version string, signers ...Signer) {
	var list []byte
	for _, name := range Names(version) {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(name), 0o600))
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256([]byte(name)), name)
	}
	Sign(t, filepath.Join(folder, "SHA256SUMS"), list, signers...)
	Sign(t, filepath.Join(folder, "fastiov_"+version+".SHA256SUMS"), list, signers...)
}

// Sign writes a list, and its signatures beside it.
func Sign(t *testing.T, path string, list []byte, signers ...Signer) {
	var signatures bytes.Buffer
	for _, signer := range signers {
		must(t, openpgp.DetachSign(&signatures, signer.key, bytes.NewReader(list), nil))
	}
	must(t, os.WriteFile(path, list, 0o600))
	must(t, os.WriteFile(path+".gpg", signatures.Bytes(), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
