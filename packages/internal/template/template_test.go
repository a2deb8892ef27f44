package template

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var small, large = Shape{MemoryBytes: 64 << 20, VCPUs: 1}, Shape{MemoryBytes: 512 << 20, VCPUs: 2}

// rig is a store whose templates hold their shape's name.
type rig struct {
	Store
	t           *testing.T
	fingerprint string
	failure     error
	saved       []Shape
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fingerprint: "a"}
	r.Store = Store{t.TempDir(), func() (string, error) { return r.fingerprint, nil }, 1 << 20}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) serve() {
	r.t.Helper()
	r.must(r.Serve(func(shape Shape, files *Template) error {
		r.saved = append(r.saved, shape)
		_, err := files.Memory.WriteString(shape.String())
		return errors.Join(err, r.failure)
	}))
	if left, _ := os.ReadDir(r.requests()); len(left) > 0 {
		r.t.Errorf("requests are left: %v", left)
	}
}

func (r *rig) find(shape Shape) *Template {
	r.t.Helper()
	found, err := r.Find(shape)
	r.must(err)
	if found != nil {
		r.t.Cleanup(func() { _ = found.Close() })
	}
	return found
}

func (r *rig) expectSaved(want ...Shape) {
	r.t.Helper()
	if !slices.Equal(r.saved, want) {
		r.t.Errorf("saved %v, want %v", r.saved, want)
	}
}

func (r *rig) age(shape Shape, name string, by time.Duration) {
	folder, _ := r.folderOf(shape)
	r.must(os.Chtimes(filepath.Join(folder, name), time.Time{}, time.Now().Add(-by)))
}

func TestManyMissesMakeOneTemplateOfThatShapeAlone(t *testing.T) {
	r := newRig(t)
	for range 3 {
		if r.find(large) != nil {
			t.Fatal("found a template in an empty store")
		}
	}
	r.serve()
	r.expectSaved(large)
	if text, _ := io.ReadAll(r.find(large).Memory); string(text) != "512MiB-2vcpu" {
		t.Errorf("the template holds %q", text)
	}
	if r.find(Shape{MemoryBytes: large.MemoryBytes, VCPUs: 1}) != nil {
		t.Error("a template served another number of vCPUs")
	}
}

func TestATemplateOfOtherProgramsIsNotUsed(t *testing.T) {
	r := newRig(t)
	r.find(small)
	r.serve()
	if r.fingerprint = "b"; r.find(small) != nil {
		t.Error("found the old template")
	}
}

func TestAFailureIsReportedAndTriedAgainOnlyLater(t *testing.T) {
	r := newRig(t)
	r.failure = errors.New("no clock")
	for range 2 {
		if r.find(small) != nil {
			t.Fatal("found a template that failed")
		}
		r.serve()
	}
	r.expectSaved(small)
	if entries, _ := r.List(); len(entries) != 1 || entries[0].Shape != small || entries[0].Failure != "no clock" {
		t.Errorf("listed %+v", entries)
	}

	r.failure = nil
	r.age(small, failureFile, retryAfter)
	r.find(small)
	if r.serve(); r.find(small) == nil {
		t.Error("there is no template after the wait")
	}
}

func TestOddRequestsAreDropped(t *testing.T) {
	r := newRig(t)
	r.must(errors.Join(r.Request(Shape{MemoryBytes: MaxMemory + 2<<20, VCPUs: 1}), os.MkdirAll(r.requests(), 0o700)))
	for _, name := range []string{"x", "0MiB-1vcpu", "64MiB-0vcpu", "64MiB-1vcpu,x", "8192MiB-1vcpu"} {
		r.must(os.WriteFile(filepath.Join(r.requests(), name), nil, 0o600))
	}
	r.serve()
	r.expectSaved()
}

func TestOnlyATemplateThatIsOutOfUseMakesRoomAndItStaysWholeForItsReader(t *testing.T) {
	r := newRig(t)
	r.must(errors.Join(r.Request(small), r.Request(large)))
	r.serve()
	entries, err := r.List()
	r.must(err)
	r.Budget = entries[0].Bytes + entries[1].Bytes
	open, third := r.find(large), Shape{MemoryBytes: 128 << 20, VCPUs: 1}
	r.age(small, ".", 2*retryAfter)
	r.age(large, ".", retryAfter)
	r.find(small)
	r.find(third)
	if r.serve(); r.find(small) == nil || r.find(third) == nil || r.find(large) != nil {
		t.Error("the wrong template went")
	}
	if text, _ := io.ReadAll(open.Memory); string(text) != large.String() {
		t.Errorf("its reader got %q", text)
	}
	if r.serve(); r.find(small) == nil || r.find(third) == nil || r.find(large) != nil {
		t.Error("a template in use was pushed out")
	}
}
