package release

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/release/releasetest"
	"fastiov/packages/internal/config"
)

// take returns the version that it downloaded, or the error.
func take(t *testing.T, s Source, version string) string {
	r, err := s.Find(t.Context(), version)
	if err == nil {
		_, err = r.Sizes(t.Context())
	}
	if err == nil {
		err = r.Download(t.Context(), t.TempDir(), func(int) {})
	}
	if err != nil {
		return err.Error()
	}
	return "took " + r.Version
}

func TestOnlyWhatATrustedKeySignedIsTakenFromAFolderOrAServer(t *testing.T) {
	operator, stranger := releasetest.NewSigner(t), releasetest.NewSigner(t)
	uki := releasetest.Names("1.10")[0]
	list := func(text string) func() error {
		return func() error { releasetest.Sign(t, "SHA256SUMS", []byte(text), operator); return nil }
	}
	for name, c := range map[string]struct {
		spoil         func() error
		version, want string
	}{
		"the newest":      {nil, "", "took 1.10"},
		"a pinned one":    {nil, "1.9", "took 1.9"},
		"a missing one":   {nil, "1.8", "there is no version 1.8; the newest is 1.10"},
		"two signatures":  {func() error { releasetest.Publish(t, ".", "2", stranger, operator); return nil }, "", "took 2"},
		"a stranger's":    {func() error { releasetest.Publish(t, ".", "2", stranger); return nil }, "", "no key that this node trusts"},
		"unsigned":        {func() error { return os.Remove("SHA256SUMS.gpg") }, "", "not signed"},
		"a pin, unsigned": {func() error { return os.Remove("fastiov_1.9.SHA256SUMS.gpg") }, "1.9", "not signed"},
		"a changed list":  {func() error { return os.Rename("fastiov_1.9.SHA256SUMS", "SHA256SUMS") }, "", "signature is wrong"},
		"a huge list":     {func() error { return os.Truncate("SHA256SUMS", 2<<20) }, "", "larger than 1 MiB"},
		"truncated":       {func() error { return os.Truncate(uki, 3) }, "", uki + ": it is truncated or changed"},
		"too large":       {func() error { return os.Truncate(uki, 1<<30) }, "", "larger than the 256 MiB"},
		"incomplete":      {list(strings.Repeat("0", 64) + "  " + uki), "", "no file that ends in .usr-verity.raw"},
		"a path":          {list(strings.Repeat("0", 64) + "  ../" + uki), "", "lists no update"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			t.Chdir(folder)
			releasetest.Publish(t, folder, "1.9", operator)
			releasetest.Publish(t, folder, "1.10", operator)
			if c.spoil != nil {
				if err := c.spoil(); err != nil {
					t.Fatal(err)
				}
			}
			server := httptest.NewServer(http.StripPrefix("/stable", http.FileServer(http.Dir(folder))))
			defer server.Close()
			for _, location := range []string{folder, strings.Replace(server.URL, "://", "://me:hunter2@", 1) + "/stable?hunter2"} {
				if got := take(t, Source{location, operator.Public, config.Default()}, c.version); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
					t.Errorf("%s: got %q, want %q", location, got, c.want)
				}
			}
		})
	}
}

func TestASourceThatStallsOrBreaksOffEndsTheDownload(t *testing.T) {
	operator, folder, c := releasetest.NewSigner(t), t.TempDir(), config.Default()
	releasetest.Publish(t, folder, "2", operator)
	c.Timeouts.Call = time.Second
	for want, stalls := range map[string]bool{"silent for 1s": true, "broke off after 1 bytes": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, ".efi") {
				http.FileServer(http.Dir(folder)).ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Length", "100")
			_, _ = w.Write([]byte{0})
			if _ = http.NewResponseController(w).Flush(); stalls {
				<-r.Context().Done()
			}
		}))
		if got := take(t, Source{server.URL, operator.Public, c}, ""); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		server.Close()
	}
	list := filepath.Join(folder, "SHA256SUMS")
	if err := errors.Join(os.Remove(list), unix.Mkfifo(list, 0o600)); err != nil {
		t.Fatal(err)
	}
	if got := take(t, Source{folder, operator.Public, c}, ""); !strings.Contains(got, "not a regular file") {
		t.Error(got)
	}
}
