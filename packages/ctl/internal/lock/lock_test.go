package lock

import (
	"errors"
	"testing"
)

func TestASecondTakerIsRefusedUntilTheFirstReleases(t *testing.T) {
	folder, busy := t.TempDir(), errors.New("busy")
	release, err := Take(folder, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Take(folder, busy); !errors.Is(err, busy) {
		t.Errorf("while it is held: %v", err)
	}
	release()
	if _, err := Take(folder, busy); err != nil {
		t.Errorf("afterwards: %v", err)
	}
}
