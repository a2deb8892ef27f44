package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/bootmenu"
)

// handOverNote is on the installed disk's ESP, with a byte for each hand-over since that disk last booted.
const handOverNote = "/loader/handed-over"

// ConfirmBoot tells the next hand-over that the disk with this ESP does boot.
func ConfirmBoot(esp string) error { return os.RemoveAll(esp + handOverNote) }

// BootNext has the firmware start an installed disk once, whatever its boot order. A new entry also comes first in that order.
func (n Node) BootNext(ctx context.Context, path string) error {
	esp, err := n.espOf(ctx, path)
	if err != nil {
		return err
	}
	create := []string{"--create", "--disk", path, "--part", "1", "--label", "FastIOV OS", "--loader", `\EFI\systemd\systemd-bootx64.efi`}
	for _, arguments := range [][]string{nil, create} {
		entries, err := n.Output(ctx, append([]string{"efibootmgr"}, arguments...)...)
		if err != nil {
			return err
		}
		if match := entryOf(esp).FindStringSubmatch(entries); match != nil {
			_, err := n.Output(ctx, "efibootmgr", "--bootnext", match[1])
			return err
		}
	}
	return fmt.Errorf("the firmware keeps no boot entry for %s", path)
}

// entryOf matches the number of a partition's entry in efibootmgr's list.
func entryOf(esp Disk) *regexp.Regexp {
	return regexp.MustCompile(`(?mi)^Boot([0-9A-F]{4})\*.*,` + regexp.QuoteMeta(esp.PartUUID) + `,`)
}

// RemoveBootEntry has the firmware forget an installed disk.
func (n Node) RemoveBootEntry(ctx context.Context, disk Disk) error {
	esp, _ := disk.esp()
	entries, err := n.Output(ctx, "efibootmgr")
	if match := entryOf(esp).FindStringSubmatch(entries); match != nil && esp.PartUUID != "" {
		_, err = n.Output(ctx, "efibootmgr", "--delete-bootnum", "--bootnum", match[1])
	}
	return err
}

// espOf looks afresh, as the disk may just have been written.
func (n Node) espOf(ctx context.Context, path string) (Disk, error) {
	disks, err := n.Disks(ctx)
	if i := slices.IndexFunc(disks, func(d Disk) bool { return d.Path == path }); i >= 0 {
		if esp, found := disks[i].esp(); found && esp.PartUUID != "" {
			return esp, nil
		}
	}
	return Disk{}, errors.Join(fmt.Errorf("%s has no boot partition", path), err)
}

func (n Node) withESP(ctx context.Context, path string, use func(mount string) error) error {
	esp, err := n.espOf(ctx, path)
	if err != nil {
		return err
	}
	mount := n.Root + workFolder + "/mount"
	if err := os.MkdirAll(mount, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(esp.Path, mount, "vfat", unix.MS_NOEXEC|unix.MS_NODEV, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", esp.Path, err)
	}
	return errors.Join(use(mount), unix.Unmount(mount, 0))
}

// HandOver is BootNext for a node that will reboot unattended. If the disk keeps failing to boot, it fails once,
// so that the node stays up to be mended.
func (n Node) HandOver(ctx context.Context, path string) error {
	err := n.withESP(ctx, path, func(mount string) error {
		tally, _ := os.ReadFile(mount + handOverNote) // There is none after a good boot.
		// A bad update uses its tries up first.
		if len(tally) <= bootmenu.Tries+1 {
			return os.WriteFile(mount+handOverNote, append(tally, '|'), 0o600)
		}
		return errors.Join(fmt.Errorf("%s holds FastIOV OS, and has not booted in %d tries: "+
			"put it first in the boot order, or run `fastiovctl install --reinstall %[1]s`", path, len(tally)), ConfirmBoot(mount))
	})
	if err != nil {
		return err
	}
	return n.BootNext(ctx, path)
}
