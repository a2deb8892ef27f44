package podstream

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"testing"
)

// firstVersion is a file as that format's description gives it. Every release must read it.
func firstVersion() []byte {
	body := []byte("FastIOV pod\n\x00\x00\x00\x01" + "\x01\x00\x00\x00\x00\x00\x02{}" + "\x06\x01\x02\x00\x00\x00\x03log")
	sum := sha256.Sum256(body)
	return append(append(body, "\x09\x00\x00\x00\x00\x00\x20"...), sum[:]...)
}

func TestAFileOfTheFirstVersionIsWrittenAndRead(t *testing.T) {
	var file bytes.Buffer
	w := NewFileWriter(&file)
	_ = w.WriteJSON(Manifest, 0, struct{}{})
	_ = w.Copy(Log, 0x102, strings.NewReader("log"))
	if err := w.Seal(); err != nil || !bytes.Equal(file.Bytes(), firstVersion()) {
		t.Fatalf("got %q and %v", file.Bytes(), err)
	}
	r, err := OpenFile(bytes.NewReader(firstVersion()), int64(file.Len()))
	if err != nil || r.Expect(Manifest, &struct{}{}) != nil {
		t.Fatal(err)
	}
	if frame, err := r.Next(); err != nil || frame.Kind != Log || frame.Channel != 0x102 || string(frame.Body) != "log" {
		t.Errorf("got %+v and %v", frame, err)
	}
}

func TestAFileWithAnyBitWrongOrAnyEndMissingIsRefused(t *testing.T) {
	for at := range firstVersion() {
		damaged := [][]byte{firstVersion()[:at], append(firstVersion(), firstVersion()[at:]...)}
		for bit := range 8 {
			file := firstVersion()
			file[at] ^= 1 << bit
			damaged = append(damaged, file)
		}
		for _, file := range damaged {
			if _, err := OpenFile(bytes.NewReader(file), int64(len(file))); err == nil {
				t.Fatalf("%q was taken", file)
			}
		}
	}
}

func TestAFrameThatClaimsGigabytesIsRefused(t *testing.T) {
	r, _ := NewReader(strings.NewReader("FastIOV pod\n\x00\x00\x00\x01\x07\x00\x00\xff\xff\xff\xff"))
	if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), "the most is") {
		t.Errorf("got %v", err)
	}
}
