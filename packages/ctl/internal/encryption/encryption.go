// Package encryption ties the key of an encrypted state partition to the machine's TPM.
package encryption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"fastiov/packages/internal/atomicfile"
)

const (
	// recoveryKeyPath is on the partition that it opens. Once that is sealed, the TPM doesn't open it for the running node.
	recoveryKeyPath = "/var/lib/fastiov/recovery-key"
	// askedForKey is made by the initrd.
	askedForKey = "/run/fastiov-asked-for-key"
)

// policy has Secure Boot's keys, and the arguments, credentials and extensions that came with the UKI, as this boot found them.
// No version changes those. PCR 15 is zero only until the initrd mounts a state partition: see fastiov-bar-tpm.service.
var policy = "7:sha256+12:sha256+13:sha256+15:sha256=" + strings.Repeat("0", 64)

var recoveryKey = regexp.MustCompile(`[a-z]{8}(-[a-z]{8}){7}`)

// State is how a node's state partition is protected.
type State string

const (
	// Off is a partition that is not encrypted.
	Off State = "off"
	// Sealed partitions open only in a boot like the one that sealed them.
	Sealed State = "sealed"
	// Suspended partitions open for whatever boots on this machine, until the node's next boot seals them.
	Suspended State = "suspended"
	// Stale partitions open only with the recovery key.
	Stale State = "stale"
)

// Node is the running machine.
type Node struct {
	// Root comes before every path.
	Root   string
	Output func(ctx context.Context, command ...string) (string, error)
}

// CheckTPM fails on a machine that could not open an encrypted partition by itself.
func CheckTPM(root string) error {
	if _, err := os.Stat(root + "/sys/class/tpm/tpm0/pcr-sha256"); err != nil {
		return errors.New("encryption needs a TPM 2.0 with SHA-256, and this machine shows none: turn it on in the firmware, " +
			"where it may be called fTPM, PTT or Security Device")
	}
	return nil
}

// partition is empty if the root is not encrypted.
func (n Node) partition() string {
	mappings, _ := filepath.Glob(n.Root + "/sys/block/dm-*") // The patterns are well formed.
	for _, mapping := range mappings {
		name, _ := os.ReadFile(mapping + "/dm/name")
		if below, _ := filepath.Glob(mapping + "/slaves/*"); string(name) == "root\n" && len(below) == 1 {
			return "/dev/" + filepath.Base(below[0])
		}
	}
	return ""
}

// On reports whether the node's state is encrypted.
func (n Node) On() bool { return n.partition() != "" }

// State reads the partition's LUKS2 header.
func (n Node) State() (State, error) {
	if !n.On() {
		return Off, nil
	}
	const jsonOffset, maxSize = 4 << 10, 4 << 20
	file, err := os.Open(n.Root + n.partition())
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	var header struct {
		Tokens map[string]struct {
			Type string
			PCRs []int `json:"tpm2-pcrs"`
		}
	}
	if err := json.NewDecoder(io.NewSectionReader(file, jsonOffset, maxSize)).Decode(&header); err != nil {
		return "", fmt.Errorf("reading the LUKS2 header of %s: %w", n.partition(), err)
	}
	state := Stale
	_, notAsked := os.Stat(n.Root + askedForKey)
	for _, token := range header.Tokens {
		switch {
		case token.Type != "systemd-tpm2":
		case len(token.PCRs) == 0:
			return Suspended, nil
		case notAsked != nil:
			state = Sealed
		}
	}
	return state, nil
}

// Seal has the TPM open the partition only in a boot like this one.
func (n Node) Seal(ctx context.Context) error {
	state, err := n.State()
	if err != nil {
		return err
	}
	if state == Suspended {
		err = n.ensureRecoveryKey(ctx)
	} else {
		// systemd-cryptenroll would keep a token that has this policy, even one from a TPM that has since been cleared.
		err = n.enrol(ctx, policy+"+14:sha256")
	}
	if err != nil {
		return err
	}
	return n.enrol(ctx, policy)
}

// Suspend has the TPM open the partition in any boot.
func (n Node) Suspend(ctx context.Context) error { return n.enrol(ctx, "") }

// enrol leaves a slot that works whenever the power fails, as systemd-cryptenroll wipes the old one last.
func (n Node) enrol(ctx context.Context, pcrs string) error {
	if _, err := n.RecoveryKey(); err != nil {
		return err
	}
	_, err := n.Output(ctx, "systemd-cryptenroll", "--unlock-key-file="+recoveryKeyPath,
		"--tpm2-device=auto", "--tpm2-pcrs="+pcrs, "--wipe-slot=tpm2", n.partition())
	if err != nil {
		return err
	}
	return os.RemoveAll(n.Root + askedForKey)
}

// ensureRecoveryKey makes one in a disk's first boot. It works only while the partition is suspended.
func (n Node) ensureRecoveryKey(ctx context.Context) error {
	if _, err := n.RecoveryKey(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key, err := n.Output(ctx, "systemd-cryptenroll", "--unlock-tpm2-device=auto", "--recovery-key", "--wipe-slot=recovery", n.partition())
	if err != nil {
		// It may have printed the key first, and this goes to the journal.
		return errors.New(recoveryKey.ReplaceAllString(err.Error(), "xxxxx"))
	}
	return atomicfile.Persist(n.Root+recoveryKeyPath, []byte(strings.TrimSpace(key)))
}

// RecoveryKey returns what the console asks for if the TPM refuses.
func (n Node) RecoveryKey() (string, error) {
	if !n.On() {
		return "", errors.New("this node's state is not encrypted: install it with install.encrypt = true in node.toml")
	}
	key, err := os.ReadFile(n.Root + recoveryKeyPath)
	if err != nil {
		return "", fmt.Errorf("%w; that file must hold the recovery key, with no line end", err)
	}
	return string(key), nil
}
