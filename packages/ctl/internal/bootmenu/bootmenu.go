// Package bootmenu reads and changes which version systemd-boot starts, which is all in the names of the UKIs.
package bootmenu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/spelling"
)

// Tries is how often a version may fail to boot. It is TriesLeft= of units/90-uki.transfer.
const Tries = 3

// Folders are where systemd may mount the boot disk's FAT partition.
var Folders = []string{"/efi", "/boot"}

// ErrNone is the error of a machine that has no such partition.
var ErrNone = errors.New("no FastIOV boot disk is mounted at /efi or /boot; a diskless node gets its version from its boot server")

var entryName = regexp.MustCompile(`^fastiov_(` + spelling.VersionPattern + `)(?:\+(\d+)(-\d+)?)?\.efi$`)

// Menu is the boot disk's FAT partition.
type Menu struct{ Mount string }

// Find looks for the partition, with root before each path.
func Find(root string) (Menu, error) {
	for _, folder := range Folders {
		m := Menu{root + folder}
		if _, err := os.Stat(m.folder()); errors.Is(err, os.ErrPermission) {
			return Menu{}, fmt.Errorf("%w; run this as root", err)
		} else if err == nil {
			return m, nil
		}
	}
	return Menu{}, ErrNone
}

func (m Menu) folder() string { return filepath.Join(m.Mount, "EFI/Linux") }

// Entry is one version's UKI.
type Entry struct {
	Version string
	// Counted is false once the version is blessed. Otherwise each boot takes one of TriesLeft.
	Counted   bool
	TriesLeft int
	// Retired is set from Retire until the entry is booted again, which tells it from one on its last try.
	Retired bool
	Path    string
}

// Bad entries boot only if all are.
func (e Entry) Bad() bool { return e.Counted && e.TriesLeft == 0 }

// Entries are in systemd-boot's order: the first boots next.
type Entries []Entry

// Running returns the entry of the version that has booted.
func (entries Entries) Running(version string) (Entry, error) {
	for _, entry := range entries {
		if entry.Version == version {
			return entry, nil
		}
	}
	return Entry{}, fmt.Errorf("the running version, %s, has no UKI in EFI/Linux on the boot disk", version)
}

// Entries reads the menu.
func (m Menu) Entries() (entries Entries, _ error) {
	files, err := os.ReadDir(m.folder())
	for _, file := range files {
		if match := entryName.FindStringSubmatch(file.Name()); match != nil {
			tries, _ := strconv.Atoi(match[2])
			entries = append(entries, Entry{
				Version: match[1], Counted: match[2] != "", TriesLeft: tries, Retired: match[2] == "0" && match[3] == "",
				Path: filepath.Join(m.folder(), file.Name()),
			})
		}
	}
	rank := map[bool]int{false: 0, true: 1}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(rank[a.Bad()]-rank[b.Bad()], spelling.CompareVersions(b.Version, a.Version))
	})
	return entries, err
}

// Bless ends the counting of an entry's boots.
func (e Entry) Bless() error { return e.rename("") }

// Arm gives an entry all its tries.
func (e Entry) Arm() error { return e.rename(fmt.Sprintf("+%d", Tries)) }

// Retire makes an entry bad.
func (e Entry) Retire() error { return e.rename("+0") }

func (e Entry) rename(counter string) error {
	folder := filepath.Dir(e.Path)
	if err := os.Rename(e.Path, filepath.Join(folder, "fastiov_"+e.Version+counter+".efi")); err != nil {
		return err
	}
	return flush(folder)
}

// Remove deletes an entry, and the note of its corruption.
func (m Menu) Remove(e Entry) error {
	return errors.Join(os.Remove(e.Path), os.RemoveAll(m.corruptionNote(e)), flush(m.folder()))
}

// FoundCorrupt reports whether the initrd retired an entry because it could not read its /usr.
func (m Menu) FoundCorrupt(e Entry) bool {
	_, err := os.Stat(m.corruptionNote(e))
	return err == nil
}

func (m Menu) corruptionNote(e Entry) string {
	return filepath.Join(m.Mount, "loader", "fastiov_"+e.Version+".corrupt")
}

// flush takes the whole partition, since FAT keeps a name, its file's size and its blocks in three places.
func flush(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(folder.Fd())), folder.Sync(), folder.Close())
}
