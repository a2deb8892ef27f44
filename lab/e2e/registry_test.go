//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"fastiov/lab/node"
)

// oneImage is a registry that gives the same small image under every name.
func oneImage(t *testing.T) http.HandlerFunc {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	must(t, archive.WriteHeader(&tar.Header{Name: "empty"}))
	must(t, archive.Close())
	blobs := map[string][]byte{}
	describe := func(kind string, blob []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(blob))
		blobs[digest] = blob
		return fmt.Sprintf(`{"mediaType": "application/vnd.oci.image.%s", "digest": %q, "size": %d}`, kind, digest, len(blob))
	}
	settings := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer.Bytes()))
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": %s, "layers": [%s]}`, describe("config.v1+json", settings), describe("layer.v1.tar", layer.Bytes()))
	return func(w http.ResponseWriter, r *http.Request) {
		content := blobs[path.Base(r.URL.Path)]
		if strings.Contains(r.URL.Path, "/manifests/") {
			content = manifest
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func selfSigned(t *testing.T) (_ *tls.Config, authority []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(labAddress)}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}},
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestImagesComeByTheRegistriesProxyAndAuthorityOfNodeToml(t *testing.T) {
	freshNode(t, usual)
	restoreConfigAfterwards(t)
	const password = `p'a"s$s\ w@rd`
	image := oneImage(t)
	private := peerServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "node" || given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		image(w, r)
	}))
	var authority []byte
	private.TLS, authority = selfSigned(t)
	private.StartTLS()
	address := private.Listener.Addr().String()
	// The lab has no DNS, so only this proxy can reach far.invalid. It can't tunnel, so all else must bypass it.
	proxy := peerServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
		if _, given, _ := login.BasicAuth(); r.Method == http.MethodConnect || r.Host != "far.invalid" || given != "it's$@" {
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, "the proxy refuses")
			return
		}
		image(w, r)
	}))
	proxy.Start()
	pod := startPods(t, 1, 64, node.PingPeer)[0]
	expectText(t, refusal(t, "crictl pull %s/app", address), "unknown authority")

	expectText(t, applyConfig(t, `
		[tls]
		ca_certificates = %q
		[proxy]
		url = "node:it's$%%40@%s"
		bypass = "198.19.0.0/24"
		[[registry]]
		host = %q
		username = "node"
		password = %q
		[[registry]]
		host = "mirrored.invalid"
		mirrors = %[3]q
		[[registry]]
		host = "http://far.invalid"`, authority, proxy.Listener.Addr(), address, password), "containerd", "Nothing needs a reboot")
	for _, registry := range []string{address, "mirrored.invalid", "far.invalid"} {
		sh(t, "crictl pull %s/app; crictl rmi %[1]s/app", registry)
	}
	execIn(t, pod.ContainerID, node.PingPeer)
	expectEqual(t, "the password in the journal", sh(t, "journalctl --boot | grep -c 'w@rd' || true"), "0")
}
