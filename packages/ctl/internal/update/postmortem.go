package update

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"fastiov/packages/ctl/internal/bootmenu"
)

// pstoreFolder is where systemd-pstore puts a crashed kernel's last words at the next boot.
const pstoreFolder = "/var/lib/systemd/pstore"

var panicLine = regexp.MustCompile(`Kernel panic - not syncing: (.{1,200})`)

// postMortem says why the other version is bad, where it had no chance to say so itself.
func (n Node) postMortem(s *state) string {
	if s.menu.FoundCorrupt(s.other) {
		return "a block of its /usr is corrupt"
	}
	if cause := lastPanic(n.Root+pstoreFolder, s.ChosenAt); cause != "" {
		return "its kernel panicked: " + cause
	}
	return fmt.Sprintf("it did not finish booting in %d tries: `journalctl --list-boots` has those that got as far as the disk", bootmenu.Tries)
}

func lastPanic(folder string, since time.Time) (cause string) {
	// A folder that is missing or unreadable has nothing to say.
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if info, err := entry.Info(); err == nil && !info.ModTime().Before(since) {
			text, _ := os.ReadFile(path)
			if match := panicLine.FindSubmatch(text); match != nil {
				cause, since = string(match[1]), info.ModTime()
			}
		}
		return nil
	})
	return cause
}
