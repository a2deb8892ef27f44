// Package peers is the TLS between the nodes that share a secret.
//
// The secret seeds an Ed25519 key. Each side proves that it has one such key, so a fleet needs no authority and no
// certificate for each node. The session's own keys are ephemeral, as always in TLS 1.3.
package peers

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
)

// DefaultPort is for a node that is named without one.
const DefaultPort = "7450"

var errStranger = errors.New("the other node's first secret is not among this node's migration.secrets")

// Config serves both ends. It shows the first secret's key, and accepts any of theirs.
func Config(secrets []string) (*tls.Config, error) {
	var keys []ed25519.PrivateKey
	for _, secret := range secrets {
		seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "fastiov migration", ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	if keys == nil {
		return nil, errors.New("node.toml has no migration.secrets")
	}
	blank := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: keys[0]}},
		// The certificate only carries the key, which VerifyConnection checks in place of a chain and a name.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := func(key ed25519.PrivateKey) bool {
				return key.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey)
			}
			if len(state.PeerCertificates) == 0 || !slices.ContainsFunc(keys, shown) {
				return errStranger
			}
			return nil
		},
	}, nil
}
