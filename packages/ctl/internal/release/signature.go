package release

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
)

// KeysPath has the keys that the running version trusts. They come from its UKI.
const KeysPath = "/run/fastiov-release/update.pub"

var strongHashes = []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512, crypto.SHA3_256, crypto.SHA3_512}

// readSigned returns a file if the one beside it has a trusted key's signature of it.
func (s Source) readSigned(ctx context.Context, name string) ([]byte, error) {
	text, err := s.readSmall(ctx, name)
	if err != nil {
		return nil, err
	}
	signature, err := s.readSmall(ctx, name+".gpg")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the release is not signed: there is no %s.gpg", name)
	}
	if err != nil {
		return nil, err
	}
	if err := verify(text, signature, s.Keys); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

func verify(text, signature, keys []byte) error {
	trusted, err := openpgp.ReadKeyRing(bytes.NewReader(keys))
	if err != nil {
		return fmt.Errorf("reading this version's keys: %w", err)
	}
	var packets io.Reader = bytes.NewReader(signature)
	if block, err := armor.Decode(bytes.NewReader(signature)); err == nil {
		packets = block.Body
	}
	_, err = openpgp.CheckDetachedSignatureAndHash(trusted, bytes.NewReader(text), packets, strongHashes, nil)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		var fingerprints []string
		for _, key := range trusted {
			fingerprints = append(fingerprints, fmt.Sprintf("%X", key.PrimaryKey.Fingerprint))
		}
		return fmt.Errorf("it is signed by no key that this node trusts; trusted: %s", strings.Join(fingerprints, ", "))
	case errors.Is(err, pgperrors.ErrKeyExpired), errors.Is(err, pgperrors.ErrSignatureExpired):
		return fmt.Errorf("its signature or key has expired, or is from the future: the node's clock says %s", time.Now().UTC().Format(time.RFC3339))
	}
	return fmt.Errorf("its signature is wrong, so it may have been changed since it was signed: %w", err)
}
