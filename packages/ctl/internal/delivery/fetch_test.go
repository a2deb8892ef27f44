package delivery

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"fastiov/packages/internal/config"
)

func TestFetchTrustsOnlyKnownAuthoritiesAndStaysOnHTTPS(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "plain") }))
	defer plain.Close()
	mux := http.NewServeMux()
	mux.HandleFunc("/node.toml", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "secure") })
	mux.Handle("/moved", http.RedirectHandler(plain.URL, http.StatusFound))
	server := httptest.NewTLSServer(mux)
	defer server.Close()

	c := config.Default()
	expect := func(address, want string) {
		t.Helper()
		text, err := Fetch(t.Context(), address, c)
		if err != nil {
			text = []byte(err.Error())
		}
		if !strings.Contains(string(text), want) {
			t.Errorf("%s: got %s, want %s", address, text, want)
		}
	}
	expect(server.URL+"/node.toml", "tls.ca_certificates")
	c.Host.TLS.CACertificates = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	expect(server.URL+"/node.toml", "secure")
	expect(server.URL+"/moved", "from HTTPS to HTTP is refused")
	expect(strings.Replace(server.URL, "://", "://me:hunter2@", 1)+"/missing", "https://xxxxx@127")

	c.Host.Proxy.URL = plain.URL
	expect("http://config.invalid/node.toml", "plain")
}
