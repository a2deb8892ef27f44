package extension

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/ctl/internal/release/releasetest"
)

const releaseFile = "/usr/lib/extension-release.d/extension-release.kubelet"

func write(t *testing.T, path, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// newNode merges an image by copying it, so an image is the text of its release file.
func newNode(t *testing.T, trusted releasetest.Signer) Node {
	n := Node{Root: t.TempDir()}
	n.Config.Host.Update.Source = t.TempDir()
	n.Run = func(context.Context, ...string) error {
		image, err := os.ReadFile(n.Root + "/run/extensions/kubelet.raw")
		write(t, n.Root+releaseFile, string(image))
		return err
	}
	write(t, n.Root+release.KeysPath, string(trusted.Public))
	return n
}

func publish(t *testing.T, n Node, version string, signer releasetest.Signer) (stem string) {
	stem, image := filepath.Join(n.Config.Host.Update.Source, "kubelet_"+version), "ID=_any\nSYSEXT_VERSION_ID="+version+"\n"
	write(t, stem+".raw", image)
	releasetest.Sign(t, stem+".SHA256SUMS", fmt.Appendf(nil, "%x  kubelet_%s.raw\n", sha256.Sum256([]byte(image)), version), signer)
	return stem
}

func expect(t *testing.T, n Node, version, refusal string) {
	t.Helper()
	err := n.Merge(t.Context(), "kubelet", version)
	if n.Merged("kubelet", version) != (refusal == "") || (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%s: got %v, want %q", version, err, refusal)
	}
}

func TestOnlyTheSignedFileOfTheVersionIsMerged(t *testing.T) {
	operator := releasetest.NewSigner(t)
	n := newNode(t, operator)
	publish(t, n, "1.1", releasetest.NewSigner(t))
	expect(t, n, "1.1", "no key that this node trusts")
	write(t, publish(t, n, "1.2", operator)+".raw", "ID=_any\nSYSEXT_VERSION_ID=1.2\nchanged")
	expect(t, n, "1.2", "truncated or changed")
	older := publish(t, n, "1.3", operator)
	for _, suffix := range []string{".raw", ".SHA256SUMS", ".SHA256SUMS.gpg"} {
		_ = os.Link(older+suffix, older+".1"+suffix)
	}
	expect(t, n, "1.3.1", "does not list kubelet_1.3.1.raw")
	expect(t, n, "1.3", "")
}

func TestALaterBootNeedsNoServerButChecksTheFileAgain(t *testing.T) {
	operator := releasetest.NewSigner(t)
	n := newNode(t, operator)
	for _, version := range []string{"1.3.1", "1.3"} {
		publish(t, n, version, operator)
		expect(t, n, version, "")
	}
	if files, _ := filepath.Glob(n.Root + Store + "/*"); len(files) != 3 {
		t.Errorf("the node keeps %v", files)
	}
	n.Config.Host.Update.Source = ""
	write(t, n.Root+releaseFile, "")
	expect(t, n, "1.3", "")
	write(t, n.Root+releaseFile, "")
	write(t, n.Root+Store+"/kubelet_1.3.raw", "ID=_any\nSYSEXT_VERSION_ID=1.3\nchanged")
	expect(t, n, "1.3", "truncated or changed")
}
