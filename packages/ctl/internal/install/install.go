// Package install copies the running version to a disk, from a stick or from a network boot.
package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"fastiov/packages/ctl/internal/bootmenu"
	"fastiov/packages/ctl/internal/encryption"
	"fastiov/packages/ctl/internal/lock"
)

const (
	// layoutFolder has the definitions that the image itself was made from.
	layoutFolder = "/usr/lib/fastiov/layout"
	// workFolder can't be in /run: systemd-repart copies nothing from there, nor from /usr to the ESP, and doesn't say so.
	workFolder = "/var/lib/fastiov/install"
	espTree    = workFolder + "/esp"
	// markerPath keeps an installed node from acting on install.disk: see fastiov-install.service.
	markerPath = "/var/lib/fastiov/installed"
	netbootUKI = "/run/fastiov-release/disk.efi"
	// bootLoader came in the UKI, and is signed as that is.
	bootLoader = "/run/fastiov-release/systemd-bootx64.efi"
	stateFile  = "30-state.conf"
)

// Node is the machine that installs.
type Node struct {
	// Root comes before every path.
	Root    string
	Running string
	// Encrypt is for the new disk's state partition.
	Encrypt bool
	Output  func(ctx context.Context, command ...string) (string, error)
}

// Diskless reports whether this machine's state is in memory.
func Diskless(root string) bool {
	_, err := os.Stat(root + netbootUKI)
	return err == nil
}

// Installed reports whether this machine runs from a disk that the installer wrote.
func Installed(root string) bool {
	_, err := os.Stat(root + markerPath)
	return err == nil
}

// Lock keeps a second installer out until unlock is called.
func (n Node) Lock() (unlock func(), _ error) {
	if err := os.MkdirAll(n.Root+workFolder, 0o700); err != nil {
		return nil, fmt.Errorf("%w; run this as root on a FastIOV node", err)
	}
	return lock.Take(n.Root+workFolder, errors.New("another installation is under way"))
}

// Write erases a disk, and installs on it. systemd-repart writes the partition table last,
// so a disk whose installation was cut short does not count as installed.
func (n Node) Write(ctx context.Context, disk Disk) error {
	defer func() { _ = os.RemoveAll(n.Root + espTree) }()
	definitions := n.Root + workFolder + "/repart.d"
	// The seed would otherwise be the machine id, and each disk that one stick installs would get the same UUIDs.
	repart := []string{"systemd-repart", "--dry-run=no", "--empty=force", "--seed=random", "--definitions=" + definitions}
	if n.Encrypt {
		if err := encryption.CheckTPM(n.Root); err != nil {
			return fmt.Errorf("%w; nothing was written", err)
		}
		// The disk boots in another way than this medium did, so its first boot does the sealing.
		repart = append(repart, "--tpm2-device=auto", "--tpm2-pcrs=")
	}
	if err := n.gatherESP(); err != nil {
		return err
	}
	if err := n.define(ctx, definitions); err != nil {
		return err
	}
	if _, err := n.Output(ctx, append(repart, disk.Path)...); err != nil {
		return err
	}
	return n.withESP(ctx, disk.Path, func(mount string) error {
		_, err := os.Stat(mount + n.ukiPath())
		return err
	})
}

// define writes systemd-repart's definitions to a folder.
func (n Node) define(ctx context.Context, folder string) error {
	contents, err := n.contents(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700), os.WriteFile(n.Root+workFolder+"/installed", nil, 0o600)); err != nil {
		return err
	}
	files, err := os.ReadDir(n.Root + layoutFolder)
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(n.Root, layoutFolder, file.Name()))
		if err != nil {
			return err
		}
		// An open LUKS2 volume grows only with its key, so it starts at its full size.
		lines := append(shape(string(text), n.Encrypt && file.Name() == stateFile), contents[file.Name()]...)
		if err := os.WriteFile(filepath.Join(folder, file.Name()), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) ukiPath() string { return "/EFI/Linux/fastiov_" + n.Running + ".efi" }

func (n Node) gatherESP() error {
	uki, err := n.uki()
	if err != nil {
		return err
	}
	for to, from := range map[string]string{n.ukiPath(): uki, "/EFI/BOOT/BOOTX64.EFI": bootLoader, "/EFI/systemd/systemd-bootx64.efi": bootLoader} {
		to = n.Root + espTree + to
		content, err := os.ReadFile(from)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, content, 0o600))
		}
		if err != nil {
			return err
		}
	}
	return os.MkdirAll(n.Root+espTree+"/loader", 0o700)
}

// shape keeps a definition's type, name and size, and drops what filled it in the build.
func shape(definition string, fillsDisk bool) []string {
	kept := []string{"[Partition]", "Type", "Label", "SizeMinBytes", "MakeDirectories"}
	if !fillsDisk {
		kept = append(kept, "SizeMaxBytes", "GrowFileSystem")
	}
	return slices.DeleteFunc(strings.Split(definition, "\n"), func(line string) bool {
		key, _, _ := strings.Cut(line, "=")
		return !slices.Contains(kept, key)
	})
}

// contents returns what fills each partition, by its definition's name.
func (n Node) contents(ctx context.Context) (map[string][]string, error) {
	table, err := n.Output(ctx, "dmsetup", "table", "usr")
	if err != nil {
		return nil, err
	}
	const hashDeviceField, rootHashField = 5, 11
	fields := strings.Fields(table)
	if len(fields) <= rootHashField || len(fields[rootHashField]) != 64 {
		return nil, fmt.Errorf("/usr is not under dm-verity: its table is %.200q", table)
	}
	rootHash := fields[rootHashField]
	return map[string][]string{
		"00-esp.conf":        {"Format=vfat", "CopyFiles=" + espTree + ":/"},
		"10-usr-verity.conf": {"CopyBlocks=/dev/block/" + fields[hashDeviceField], "UUID=" + rootHash[32:], "ReadOnly=yes"},
		// Through dm-verity, so that no bad block is copied.
		"11-usr.conf": {"CopyBlocks=/dev/mapper/usr", "UUID=" + rootHash[:32], "ReadOnly=yes"},
		stateFile:     n.state(),
	}, nil
}

func (n Node) uki() (string, error) {
	if Diskless(n.Root) {
		return netbootUKI, nil
	}
	menu, err := bootmenu.Find(n.Root)
	if err != nil {
		return "", err
	}
	entries, err := menu.Entries()
	if err != nil {
		return "", err
	}
	running, err := entries.Running(n.Running)
	return running.Path, err
}

// state gives the new disk this node's configuration and not its identity, since one stick may install many.
func (n Node) state() []string {
	lines := []string{"Format=ext4", "CopyFiles=" + workFolder + "/installed:" + markerPath}
	if n.Encrypt {
		lines = append(lines, "Encrypt=tpm2", "GrowFileSystem=no")
	}
	for _, path := range []string{"/var/lib/etc/changes", "/var/lib/fastiov/delivered", "/var/lib/fastiov/last-good.toml", "/root"} {
		if _, err := os.Stat(n.Root + path); err == nil {
			lines = append(lines, "CopyFiles="+path)
		}
	}
	for _, name := range []string{"machine-id", "ssh/ssh_host_ed25519_key", "ssh/ssh_host_ed25519_key.pub"} {
		lines = append(lines, "ExcludeFiles=/var/lib/etc/changes/"+name)
	}
	return lines
}
